import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from mmfauna.cli import main


@pytest.fixture
def page(repo, tmp_path, monkeypatch):
    """The manual's page, in a folder that has the files it names."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    shutil.copytree(repo / "configs", "configs")
    shutil.copy(repo / "tests/stored/shapes.png", "photos/field.png")
    shutil.copy(repo / "tests/stored/detector_v1.safetensors", "animals.safetensors")
    return (repo / "docs/detectors.md").read_text()


def test_the_command_runs(page):
    main(shlex.split(re.search("^mmfauna (.*)", page, re.MULTILINE)[1]))
    assert len(json.loads(Path("found.json").read_text())["annotations"]) == 2
    assert Path("drawn/field.png").exists()


@pytest.mark.parametrize("example", [0, 1])
def test_the_python_examples_run(page, example, capsys):
    exec(re.findall("```python\n(.*?)```", page, re.DOTALL)[example], {})
    assert "0.880" in capsys.readouterr().out
