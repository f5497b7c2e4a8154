"""Incremental animal pose estimation, as an MMPose plugin. `plugin` registers its parts."""
