"""Teach a model three generated species in turn, then track generated beetles in a video."""

import argparse
from dataclasses import replace
from pathlib import Path

import mmfauna
from inc_animal_pose.generated import write_quadrupeds
from inc_animal_pose.generated_footage import write_arena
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


def photographs(config: str, folder: Path) -> None:
    data, picture = folder / "data", folder / "predictions.png"
    write_quadrupeds(data, train=40, val=8)
    options = {f"{part}_dataloader.dataset.labels": str(data) for part in ("train", "val")}
    build_runner(load_config(config, {"work_dir": str(folder), **options})).train()
    draw_predictions(folder / "model", data / "val.json", picture)
    print(f"The model's predictions on generated animals that it has not seen: {picture}")


def footage(config: str, folder: Path) -> None:
    """Learn from 30 frames of one recording, and track the animals of another."""
    model, tracked = folder / "beetles", folder / "tracked.mp4"
    if not (model / "model.json").exists():
        labelled = write_arena(folder / "labelled.mp4", 300, animals=3)
        labels = labelled.write_labels(folder / "beetles.json", range(0, 300, 10))
        print(mmfauna.learn(labels, model, config=config))
    session = write_arena(folder / "session.mp4", 250, animals=3, seed=1)
    mmfauna.predict(session.video, model, out=folder / "poses.csv", render=tracked)
    print(f"Generated beetles, tracked by name through a video that it has not seen: {tracked}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="configs/demo.py")
    parser.add_argument("--footage-config", default="configs/demo_footage.py")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/demo"))
    args = parser.parse_args()
    with entry_point(parser.prog):
        photographs(args.config, args.work_dir)
        footage(args.footage_config, args.work_dir)


if __name__ == "__main__":
    main()
