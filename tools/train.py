"""Train a pose model or a detector from a config."""

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.device import is_cuda_available

from mmfauna_data.errors import UserError, entry_point
from mmfauna_runtime.running import build_runner
from mmfauna_runtime.tool_arguments import tool_config, tool_parser


def main() -> None:
    parser = tool_parser(__doc__)
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    parser.add_argument("--amp", action="store_true", help="use mixed precision on a GPU")
    args = parser.parse_args()
    with entry_point(parser.prog):
        config = tool_config(args)
        if args.resume:
            config.resume = True
        if args.amp:
            if not is_cuda_available():
                raise UserError("--amp needs a CUDA GPU, and there is none. Leave it out.")
            config.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
        build_runner(config).train()


if __name__ == "__main__":
    main()
