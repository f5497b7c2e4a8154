"""OpenMMLab's usual flags, shared by the scripts in `tools/`."""

import argparse
import os
from pathlib import Path

from mmengine.config import Config, DictAction

from mmfauna_runtime.running import load_config


def tool_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser for a config, its overrides, the work folder and the launcher."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("config", type=Path)
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/CONFIG)")
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="K=V")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local-rank", "--local_rank", default="0", help=argparse.SUPPRESS)
    return parser


def tool_config(args: argparse.Namespace) -> Config:
    """The config that `tool_parser`'s arguments describe."""
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    config = load_config(args.config, args.cfg_options)
    config.launcher = args.launcher
    config.work_dir = args.work_dir or config.get("work_dir") or f"work_dirs/{args.config.stem}"
    return config
