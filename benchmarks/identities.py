"""How well identities hold on real tracks that are spoiled as a network would spoil them.

The tracks are the flies' of ``$MMFAUNA_DATA``. Noise, wild points, drop-outs, false detections,
appearance and likeness are generated. A crowd is many turned copies that walk through each other.
"""

import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import sleap_io
from scipy.optimize import linear_sum_assignment

from mmfauna.inference.identities import assign_identities
from mmfauna.inference.tracker import Tracker
from mmfauna.results import Pose, Prediction
from mmfauna_data.boxes import box_around
from mmfauna_data.pictures import VideoFrame

_FALSE = -1


def spoil(
    tracks: np.ndarray, rng: np.random.Generator, look: float = 0, named: bool = False
) -> Iterator[Prediction]:
    """Predictions for (frames, animals, K, 2) tracks. A pose's `number` is its true animal.

    Args:
        look: How far apart the animals' appearances are, against noise of 1. 0 gives none.
        named: Whether poses have a likeness, which is sure of a random name one time in three.
    """
    count = tracks.shape[1]
    looks, hidden = rng.normal(size=(count, 16)), np.zeros(count)
    for frame, animals in enumerate(tracks):
        hidden = np.where(rng.random(count) < 0.02, rng.geometric(0.25, count), hidden - 1)
        seen = [(number, animals[number]) for number in range(count) if hidden[number] <= 0]
        if rng.random() < 0.02:
            seen.append((_FALSE, animals[0] + rng.normal(0, 100, 2)))
        poses = []
        for number, true in (seen[index] for index in rng.permutation(len(seen))):
            if np.isnan(true).all():
                continue
            wild = rng.random((len(true), 1)) < 0.05
            points = true + rng.normal(0, np.where(wild, 20, 2), true.shape)
            placed = np.isfinite(points).all(axis=1)
            appearance = look * looks[number] + rng.normal(size=16)
            guess = rng.integers(count) if rng.random() < 1 / 3 else number
            pose = Pose(
                species="fly",
                box=box_around(points[placed]),
                number=number,
                keypoints=np.nan_to_num(points).astype(np.float32),
                scores=np.float32(0.4 if number == _FALSE else 0.8) * placed,
                appearance=appearance / np.linalg.norm(appearance) if look else None,
                likeness={str(n): -9.0 * (n != guess) for n in range(count)} if named else None,
            )
            poses.append(pose)
        yield Prediction(VideoFrame(Path("flies.mp4"), str(frame), frame=frame), poses)


def crowd(tracks: np.ndarray, copies: int, rng: np.random.Generator) -> np.ndarray:
    """Copies of the tracks, each turned about their middle and moved a little."""
    points = tracks @ np.array([1, 1j])
    points -= np.nanmean(points)
    turns, moves = np.exp(7j * rng.random(copies)), rng.normal(0, 120, (copies, 2)) @ [1, 1j]
    points = np.hstack([points * turn + move for turn, move in zip(turns, moves, strict=True)])
    return np.stack([points.real, points.imag], axis=-1)


def score(frames: list[list[Pose]], given: list[Prediction]) -> str:
    """Identities, switches, and the share of true poses that have their animal's identity."""
    latest: dict[int | None, int | None] = {}
    pairs: Counter[tuple[int, int]] = Counter()
    switches = 0
    for pose in (pose for poses in frames for pose in poses if pose.number != _FALSE):
        switches += latest.get(pose.number, pose.identity) != pose.identity
        latest[pose.number] = pose.identity
        pairs[pose.number or 0, pose.identity or 0] += 1
    table = np.zeros(np.max(list(pairs), axis=0) + 1)
    table[tuple(np.transpose(list(pairs)))] = list(pairs.values())
    right = table[linear_sum_assignment(table, maximize=True)].sum()
    true = sum(pose.number != _FALSE for prediction in given for pose in prediction.animals)
    identities = len({pose.identity for poses in frames for pose in poses})
    return f"{identities:4} identities {switches:4} switches {right / true:6.1%} right"


def measure(title: str, predictions: list[Prediction]) -> None:
    def live() -> list[list[Pose]]:
        tracker = Tracker()
        return [tracker.follow(prediction.animals) for prediction in predictions]

    def recorded() -> list[list[Pose]]:
        return [prediction.animals for prediction in assign_identities(predictions)]

    count = sum(len(prediction.animals) for prediction in predictions)
    for method in (live, recorded):
        start = time.process_time()
        frames = method()
        cost = 1e6 * (time.process_time() - start) / count
        print(f"{title:36}{method.__name__:9}{score(frames, predictions)} {cost:4.0f} µs a pose")


def main() -> None:
    path = Path(os.environ.get("MMFAUNA_DATA", "data")) / "flies" / "clip.slp"
    tracks = sleap_io.load_slp(str(path), open_videos=False).numpy()
    rng = np.random.default_rng(0)
    thirty = crowd(tracks[::3], 15, rng)
    scenes = {
        "2 flies": spoil(tracks, rng),
        "2 flies, every 20th frame": spoil(tracks[::20], rng),
        "30 flies": spoil(thirty, rng),
        "30 flies, useless appearance": spoil(thirty, rng, look=1e-6),
        "30 flies, weak appearance": spoil(thirty, rng, look=0.5),
        "30 flies, named": spoil(thirty, rng, named=True),
    }
    for title, predictions in scenes.items():
        measure(title, list(predictions))


if __name__ == "__main__":
    main()
