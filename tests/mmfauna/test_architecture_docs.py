"""Holds the pages on the code to the code, and each command to its Python function."""

import argparse
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import mmfauna
from mmfauna import commands

COMMANDS = [module.name for module in pkgutil.iter_modules(commands.__path__)]
#: The options whose keyword has another name, as docs/python-api.md lists them.
KEYWORDS = {
    "detect": {"inputs": "images", "model": "detector", "no_box_regression": "box_regression"},
    "predict": {"detector_checkpoint": "checkpoint", "images": "inputs"},
    "suggest": {"detector_checkpoint": "checkpoint"},
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_and_its_function_have_the_same_options(command):
    parser = argparse.ArgumentParser(add_help=False)
    import_module(f"mmfauna.commands.{command}").add_arguments(parser)
    renamed = KEYWORDS.get(command, {})
    options = {renamed.get(action.dest, action.dest) for action in parser._actions} - {"json"}

    keywords = set(inspect.signature(getattr(mmfauna, command)).parameters)
    if command == "predict":
        keywords |= set(inspect.signature(mmfauna.predict_folder).parameters)
    if "search" in keywords:
        keywords = keywords - {"search"} | set(inspect.signature(mmfauna.Search).parameters)
    assert options == keywords


def test_the_architecture_leads_from_every_command_to_its_code(repo):
    page = (repo / "docs/architecture.md").read_text()
    for command in COMMANDS:
        assert f"| `{command.replace('_', '-')}` | [`{command}`](" in page
    for name, file in re.findall(r"\[`(\w+)`\]\(\.\./(\S+?\.py)\)", page):
        assert re.search(rf"^(def|class) {name}\b", (repo / file).read_text(), re.MULTILINE), name


def test_the_api_page_names_all_that_the_package_exports(repo):
    page = (repo / "docs/python-api.md").read_text()
    assert [name for name in mmfauna.__all__ if not re.search(rf"[`.]{name}[(`]", page)] == []
