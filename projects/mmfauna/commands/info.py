"""Describe a model folder, or report versions and devices."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, metavar="DIR", help="the model folder to describe")
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")


def run(args: argparse.Namespace) -> None:
    from mmfauna.pose.info import environment, info

    if args.model:
        model = info(args.model)
        facts, text = asdict(model), str(model)
    else:
        facts = environment()
        text = "\n".join(f"{name:<13}{value}" for name, value in facts.items())
    print(json.dumps(facts, indent=1) if args.json else text)
