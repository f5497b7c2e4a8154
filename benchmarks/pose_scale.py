"""CPU time and peak memory of one pose run on generated animals, to compare across sizes.

python benchmarks/pose_scale.py tests/tiny_pose.py --species 5 --animals 175
"""

import argparse
import io
import resource
import tempfile
import time
from contextlib import redirect_stdout

import inc_animal_pose.plugin  # noqa: F401
from inc_animal_pose.generated import write_quadrupeds
from mmfauna_data.errors import entry_point
from mmfauna_runtime.running import build_runner, load_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--species", type=int, default=5, help="one step for each")
    parser.add_argument("--animals", type=int, default=175, help="of each species")
    args = parser.parse_args()
    names = [f"species {number}" for number in range(args.species)]
    with entry_point(parser.prog), tempfile.TemporaryDirectory() as folder:
        write_quadrupeds(folder, names, train=args.animals, val=2)
        options = {f"{part}_dataloader.dataset.labels": folder for part in ("train", "val")}
        steps = {"work_dir": folder, "train_cfg.steps": names, "default_hooks.memory.size": 85}
        config = load_config(args.config, options | steps)
        started = time.process_time()
        with redirect_stdout(io.StringIO()):
            build_runner(config).train()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        seconds = time.process_time() - started
        print(f"{args.species} species of {args.animals}: {seconds:.1f} s, {peak} MiB")


if __name__ == "__main__":
    main()
