"""The part of xtcocotools that MMPose's body and animal code uses, over pycocotools."""
