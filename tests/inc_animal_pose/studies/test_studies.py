import csv
import json
import re
import runpy
import shlex
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest

from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.studies.results import gather
from inc_animal_pose.studies.run import check_run, run_studies
from inc_animal_pose.studies.study import read_studies
from inc_animal_pose.studies.workspace import Workspace
from mmfauna_data.errors import UserError
from mmfauna_runtime.running import build_runner

REPO = Path(__file__).parents[3]
ODD_NAME = "=<b>1|2</b> & $5_% γ"
VARIANTS = {
    "Replay": {"train_cfg.method": dict(type="Replay")},
    ODD_NAME: {"train_cfg.method": dict(type="DERPP")},
}


@pytest.fixture(scope="module")
def write_study(tmp_path_factory, quadrupeds, tiny_config):
    def write(labels=quadrupeds, **keys):
        options = {f"{part}_dataloader.dataset.labels": str(labels) for part in ("train", "val")}
        study = dict(config=str(tiny_config), seeds=[0, 1], options=options, variants=VARIANTS)
        path = tmp_path_factory.mktemp("study") / "trial.py"
        lines = [f"{key} = {value!r}" for key, value in (study | keys).items()]
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="module")
def finished(tmp_path_factory, write_study):
    """A study and its work folder."""
    [study], work_dir = read_studies([write_study()]), tmp_path_factory.mktemp("work")
    run_studies([study], work_dir)
    return study, work_dir


def ablate(*arguments):
    sys.argv = ["ablate.py", *map(str, arguments)]
    runpy.run_path(str(REPO / "tools" / "ablate.py"), run_name="__main__")


def lines_of(work_dir, name):
    with (work_dir / "results" / "trial" / name).open(encoding="utf-8") as file:
        return [line for line in csv.DictReader(file) if line["figure"] != "Seconds a step"]


def test_tables_hold_the_mean_and_deviation_of_separate_runs(finished, tmp_path, pose_config):
    _, work_dir = finished
    finals = []
    for seed in (0, 1):
        options = {"randomness.seed": seed, "train_cfg.method.type": "DERPP"}
        build_runner(pose_config(tmp_path / str(seed), **options)).train()
        metrics = json.loads((tmp_path / str(seed) / "metrics.json").read_text())
        finals.append(metrics["steps"][1]["pck"])
    mean, deviation = np.mean(finals), np.std(finals, ddof=1)
    assert deviation > 0

    lines = {(x["variant"], x["figure"]): x for x in lines_of(work_dir, "tables.csv")}
    line = lines[f"'{ODD_NAME}", "Step 1"]
    assert [float(line["mean"]), float(line["std"])] == pytest.approx([mean, deviation])
    for name, sign in {"tables.md": "±", "report.html": "±", "tables.tex": r"$\pm$"}.items():
        text = (work_dir / "results" / "trial" / name).read_text(encoding="utf-8")
        assert f"{mean:.1f} {sign} {deviation:.1f}" in text
    assert len(list((work_dir / "runs").iterdir())) == 4
    assert len(list((work_dir / "bases").iterdir())) == 2


def test_the_last_variants_gain_is_paired_by_seed(finished, write_study):
    _, work_dir = finished
    finals = [x for x in lines_of(work_dir, "runs.csv") if x["figure"] == "Step 1"]
    gain = sum(float(x["value"]) * (-1 if x["variant"] == "Replay" else 1) for x in finals) / 2
    text = (work_dir / "results" / "trial" / "tables.md").read_text(encoding="utf-8")
    [cells] = re.findall(r"\| Replay +\| +(\S+) \| +(\S+) to (\S+) \|", text)
    mean, low, high = map(float, cells)
    assert low < mean < high and mean == pytest.approx(gain, abs=0.051)

    [study] = read_studies([write_study(reference="Replay")])
    first, second = gather(study, Workspace(work_dir))[""]
    assert first.gain is None and second.gain.mean == pytest.approx(-gain)


def test_names_stay_text_and_the_report_needs_no_other_file(finished):
    results = finished[1] / "results" / "trial"
    assert r"=\<b\>1\|2\</b\> \& $5\_% γ" in (results / "tables.md").read_text(encoding="utf-8")
    latex = (results / "tables.tex").read_text(encoding="ascii")
    assert r"\& \$5\_\% $\gamma$" in latex

    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.handle_data = texts.append
    page.feed((results / "report.html").read_text(encoding="utf-8"))
    assert ODD_NAME in texts and not {"b", "script", "link"} & {tag for tag, _ in tags}
    kinds = [found["src"].partition(";")[0] for tag, found in tags if tag == "img"]
    # One chart. For each variant, six exemplars, and six validation animals drawn twice.
    assert kinds == ["data:image/svg+xml"] + ["data:image/jpeg"] * 2 * (6 + 12)


def test_a_finished_run_is_not_trained_again(finished, write_study, monkeypatch, capsys):
    monkeypatch.delattr(Workspace, "train")
    monkeypatch.setattr(sys, "argv", [])
    other = write_study(variants={"Renamed": VARIANTS["Replay"]})
    ablate(other.rename(other.with_name("other.py")), "--work-dir", finished[1])
    assert re.search(r"\| Renamed +\| +2 \|", capsys.readouterr().out)


def test_changed_settings_or_data_make_another_run(finished, write_study, quadrupeds, tmp_path):
    def folder(labels=quadrupeds, **options):
        [study] = read_studies([write_study(labels)], options=options)
        return Workspace(finished[1]).folder(study.runs[0])

    assert folder().exists() and not folder(**{"optim_wrapper.optimizer.lr": 0.1}).exists()
    copy = shutil.copytree(quadrupeds, tmp_path / "copy")
    before = folder(copy)
    first, *_, last = sorted((copy / "images").iterdir())
    shutil.copy(last, first)
    assert folder(copy) != before


def test_a_killed_study_ends_with_the_same_results(forked, killed_at_random, write_study, tmp_path):
    study = write_study(seeds=[0])

    def start(work_dir):
        return forked(ablate, study, "--work-dir", work_dir)

    def outcome(work_dir):
        tensors = {}
        for model in work_dir.glob("runs/*/model"):
            files = ModelFolder(model).network().files
            tensors[model.parent.name] = {
                name: file.read_bytes() for name, file in files.items() if "tensors" in name
            }
        return lines_of(work_dir, "runs.csv"), tensors

    for work_dir in killed_at_random(start, tmp_path / "whole"):
        start(work_dir).join(300)
        assert outcome(work_dir) == outcome(tmp_path / "whole")


@pytest.mark.parametrize(
    ("keys", "arguments", "words"),
    [
        ({"variants": {}}, {}, "is not a study"),
        ({"variants": ["Replay"]}, {}, "must look like"),
        ({"variants": {"A": {"train_cgf.method": {}}}}, {}, "no dictionary 'train_cgf'"),
        (
            {"variants": {"A": {"train_cfg.method": dict(type="Icarl")}}},
            {},
            "'Icarl' in train_cfg.method",
        ),
        ({"variants": {"A": {"train_cfg.method.alfa": 1}}}, {}, "unknown key 'alfa'"),
        ({"variants": {"A": {"train_cfg.metod": {}}}}, {}, "Did you mean 'method'"),
        ({"setings": {}}, {}, "Did you mean 'settings'"),
        ({"reference": "Relpay"}, {}, "must name a variant"),
        ({"seeds": 3}, {}, "list of whole numbers"),
        ({"config": "absent.py"}, {}, "absent.py does not exist"),
        ({}, {"small": True}, "has no small form"),
        ({}, {"only": ["Relpay"]}, "Choose from: Replay;"),
    ],
)
def test_a_mistake_in_a_study_is_named(write_study, tmp_path, keys, arguments, words):
    with pytest.raises(UserError, match=words):
        run_studies(read_studies([write_study(**keys)], **arguments), tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("small", [False, True])
def test_every_shipped_study_builds_distinct_runs(small):
    paths = sorted((REPO / "configs" / "ablations").glob("*.py"))
    studies = {study.name: study for study in read_studies(paths, small=small, seeds=[0])}
    for study in studies.values():
        for run in study.runs:
            check_run(run)
        assert len({repr((run.setting, run.config)) for run in study.runs}) == len(study.runs)
    for name in ("table1", "table2", "table3", "table4", "table5", "figure2"):
        sizes = {run.config["default_hooks"]["memory"].get("size") for run in studies[name].runs}
        assert sizes - {0, None} == ({85, 170} if small else {500, 1000})
    assert len(studies["figure2"].runs) == 4 * 5


def test_the_manuals_studies_and_commands_are_valid(tmp_path, monkeypatch):
    pages = [REPO / "docs" / "configs-and-ablations.md", REPO / "docs/results/pose-paper.md"]
    manual = "\n".join(page.read_text(encoding="utf-8") for page in pages).replace("\\\n", "")
    [example] = re.findall(r"```python\n(# my_study.py.*?)```", manual, re.DOTALL)
    (tmp_path / "my_study.py").write_text(example, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    asked = []
    monkeypatch.setattr(
        "inc_animal_pose.studies.run.run_studies", lambda s, *_: asked.append(s) or []
    )
    commands = re.findall(r"^python tools/ablate.py (.*)", manual, re.MULTILINE)
    for command in commands:
        ablate(*shlex.split(command, comments=True))
    assert len(asked) == len(commands) > 3 and all(s.runs for studies in asked for s in studies)
