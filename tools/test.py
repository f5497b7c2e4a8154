"""Evaluate a pose model or a detector, and draw its predictions."""

import json
from pathlib import Path

from mmfauna_data.errors import entry_point
from mmfauna_data.files import write_json
from mmfauna_runtime.running import build_runner, tool_config, tool_parser


def main() -> None:
    parser = tool_parser(__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--show-dir", type=Path, help="draw the predictions into this folder")
    args = parser.parse_args()
    with entry_point(parser.prog):
        config = tool_config(args)
        config.load_from = args.checkpoint
        if args.show_dir:
            hook = config.default_hooks.visualization
            if config.default_scope == "mmdet":
                hook.update(draw=True, test_out_dir=str(args.show_dir.resolve()))
            else:
                hook.update(enable=True, out_dir=str(args.show_dir.resolve()))
        runner = build_runner(config, args.device)
        metrics = runner.test()
        if runner.rank == 0:
            write_json(Path(runner.work_dir) / "test_metrics.json", metrics)
            print(json.dumps(metrics, indent=1))


if __name__ == "__main__":
    main()
