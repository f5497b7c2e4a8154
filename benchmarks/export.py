"""How far ONNX Runtime's keypoints are from the model's own, and the CPU time of each.

python benchmarks/export.py LABELS --model DIR --exported DIR [--animals N]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from inc_animal_pose.predictor import PosePredictor
from mmfauna_data.labels import read_labels
from mmfauna_data.labels.overview import sample_animals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--exported", type=Path, required=True)
    parser.add_argument("--animals", type=int, default=50)
    args = parser.parse_args()
    animals = sample_animals(read_labels(args.labels), args.animals)
    images, boxes = [a.picture.read() for a in animals], [a.box[None] for a in animals]
    predictor = PosePredictor(args.model, "cpu")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(args.exported / "pose.onnx", options)

    start = time.process_time()
    ours = [poses.keypoints for poses in predictor.predict(images, boxes)]
    middle = time.process_time()
    feeds = ({"image": image, "boxes": box} for image, box in zip(images, boxes, strict=True))
    theirs = [session.run(["keypoints"], feed)[0] for feed in feeds]
    each = np.diff([start, middle, time.process_time()]) * 1000 / len(animals)
    gaps = np.linalg.norm(np.subtract(ours, theirs), axis=-1)
    print(f"{gaps.size} keypoints: median {np.median(gaps):.4f} px, most {gaps.max():.4f} px")
    print(f"CPU for an animal: {each[0]:.0f} ms in torch, {each[1]:.0f} ms in ONNX Runtime")


if __name__ == "__main__":
    main()
