import runpy

import numpy as np

from glvm_det.parts.storage import load_detector


def test_the_benchmark_runs_and_hands_the_peer_the_whole_model(repo, data_root, capsys):
    benchmark = runpy.run_path(str(repo / "benchmarks/detection_speed.py"))
    benchmark["main"](["threads", "--images", "1", "--repeats", "1"])
    rows = capsys.readouterr().out.splitlines()[3:]
    assert [row.split()[1] for row in rows] == ["1", "2"]

    (model,) = load_detector(data_root / "dpm-release5/models/horse_final.mat").models
    lines = benchmark["ffld2_model"](model).splitlines()
    assert len(lines) == 1 + 6 * (1 + 2 * 9)
    last = model.views[-1].parts[-1].filter.ravel()
    np.testing.assert_array_equal(np.array(lines[-1].split(), np.float32), last)
