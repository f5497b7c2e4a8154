import pytest

from inc_animal_pose.evaluation.continual import summarise


def test_figures_match_a_worked_example():
    steps = [["cat"], ["horse", "cow"], ["dog"]]
    matrix = [
        {"cat": 70, "horse": 30, "cow": 40, "dog": 1},
        {"cat": 74, "horse": 80, "cow": 60, "dog": 50},
        {"cat": 65, "horse": 71, "cow": 63, "dog": 90},
    ]
    assert summarise(steps, matrix, [70, 71, 75]) == pytest.approx(
        {
            "average_incremental_accuracy": 72,
            "forgetting": (9 + 9 - 3) / 3,
            "backward_transfer": (-5 - 9 + 3) / 3,
            "forward_transfer": (30 + 40 + 50) / 3,
        }
    )


def test_one_step_has_no_forgetting_or_transfer():
    figures = summarise([["cat"], ["horse"]], [{"cat": 70}], [70])
    assert list(figures.values()) == [70, None, None, None]
