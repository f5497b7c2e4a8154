"""Train a pose model or a detector from a config."""

from mmfauna_data.errors import entry_point
from mmfauna_runtime.running import build_runner, tool_config, tool_parser


def main() -> None:
    parser = tool_parser(__doc__)
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument(
        "--amp", action="store_true", help="use mixed precision: float16 on CUDA, else bfloat16"
    )
    args = parser.parse_args()
    with entry_point(parser.prog):
        config = tool_config(args)
        if args.resume:
            config.resume = True
        if args.amp:
            amp = {"type": "AmpOptimWrapper", "loss_scale": "dynamic"}
            config.merge_from_dict({"optim_wrapper": amp})
        build_runner(config, args.device).train()


if __name__ == "__main__":
    main()
