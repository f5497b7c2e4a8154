"""Memory and time of `predict` and `suggest` on long generated videos.

    python benchmarks/video.py predict --model DIR --frames 1000 10000
    python benchmarks/video.py suggest --model DIR --frames 100000

A dark oval wanders over a grainy 640 x 480 floor. For five frames in every 10,000 a second one
shows, which `suggest` ought to notice. Each command runs in a process of its own.
"""

import argparse
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np

from timing import command

WIDTH, HEIGHT = 640, 480
PERIOD, VISIT = 10_000, range(4321, 4326)


def write_video(path: Path, frames: int) -> None:
    """Frames are drawn in H.264's own planes, since converting them would take longer."""
    rng = np.random.default_rng(0)
    floor = np.full((HEIGHT * 3 // 2, WIDTH), 128, np.uint8)
    floor[:HEIGHT] = cv2.blur(rng.integers(170, 250, (HEIGHT, WIDTH), np.uint8), (3, 3))
    place, heading = np.array([WIDTH, HEIGHT]) / 2, 0.0
    with av.open(str(path), "w") as container:
        options = {"preset": "ultrafast"}
        stream = container.add_stream("libx264", 30, options, width=WIDTH, height=HEIGHT)
        for number in range(frames):
            heading += rng.normal(0, 0.15)
            place += 3 * np.array([np.cos(heading), np.sin(heading)])
            place = place.clip(60, (WIDTH - 60, HEIGHT - 60))
            planes = floor.copy()
            cv2.ellipse(planes, (place.tolist(), (110, 45), np.degrees(heading)), 30, cv2.FILLED)
            if number % PERIOD in VISIT:
                other = rng.uniform(60, (WIDTH - 60, HEIGHT - 60)).tolist()
                cv2.ellipse(planes, (other, (110, 45), 0), 30, cv2.FILLED)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode(None))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["predict", "suggest"])
    parser.add_argument("--frames", type=int, nargs="+", required=True)
    parser.add_argument("--suffix", default=".slp", help="the format of the results")
    args, passed_on = parser.parse_known_args()
    for frames in args.frames:
        with tempfile.TemporaryDirectory() as folder:
            write_video(video := Path(folder, "video.mp4"), frames)
            options = ["--out", f"{folder}/out{args.suffix}", *passed_on]
            options += ["-k", "20"] if args.command == "suggest" else []
            cost = command(args.command, video, *options)
        print(f"{args.command}, {frames:,} frames: {cost}")
        if args.command == "suggest":
            picks = [int(Path(line).name) for line in cost.printed.splitlines()]
            visits = sum(pick % PERIOD in VISIT for pick in picks)
            print(f"{visits} of {len(picks)} picks show the second oval")


if __name__ == "__main__":
    main()
