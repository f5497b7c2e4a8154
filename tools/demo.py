"""Teach one model three generated species in turn, and draw what it predicts."""

import argparse
from dataclasses import replace
from pathlib import Path

from inc_animal_pose.generated import write_quadrupeds
from inc_animal_pose.predictor import PosePredictor
from mmfauna_data.drawing import contact_sheet
from mmfauna_data.errors import entry_point
from mmfauna_data.images import write_image
from mmfauna_data.labels import read_labels
from mmfauna_runtime.running import build_runner, load_config


def draw_predictions(model: Path, labels: Path, picture: Path) -> None:
    """A sheet of every other animal in `labels`, with the model's pose in place of its own."""
    predictor = PosePredictor(model)
    animals = read_labels(labels).animals[::2]
    poses = predictor.predict([a.picture.read() for a in animals], [a.box[None] for a in animals])
    predicted = [
        replace(animal, keypoints=pose.keypoints[0])
        for animal, pose in zip(animals, poses, strict=True)
    ]
    write_image(picture, contact_sheet(predicted, predictor.skeleton))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="configs/demo.py")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/demo"))
    args = parser.parse_args()
    with entry_point(parser.prog):
        data, picture = args.work_dir / "data", args.work_dir / "predictions.png"
        write_quadrupeds(data, train=40, val=8)
        options = {f"{part}_dataloader.dataset.labels": str(data) for part in ("train", "val")}
        build_runner(load_config(args.config, {"work_dir": str(args.work_dir), **options})).train()
        draw_predictions(args.work_dir / "model", data / "val.json", picture)
        print(f"The model's predictions on generated animals that it has not seen: {picture}")


if __name__ == "__main__":
    main()
