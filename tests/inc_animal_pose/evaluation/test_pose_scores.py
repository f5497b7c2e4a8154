import numpy as np
import pytest

from inc_animal_pose.evaluation.scores import Answer, oks_ap, pck, pck_per_species


def answer(errors, labelled, species="cat", box=(0, 0, 100, 40)):
    truth = np.full((len(errors), 2), 20.0)
    guess = truth + np.outer(errors, [0.6, 0.8])
    flags = np.array(labelled, bool)
    return Answer("", species, guess, np.ones(len(errors)), truth, flags, np.float32(box))


def test_pck_pools_labelled_points_by_the_longer_side():
    answers = [
        answer([4.9, 5.1, 0], [1, 1, 0]),
        answer([9, 0, 0], [1, 0, 0], "cow", (0, 0, 9, 200)),
    ]
    pooled, by_keypoint = pck(answers)
    assert pooled == pytest.approx(200 / 3)
    np.testing.assert_array_equal(by_keypoint, [100, 0, np.nan])
    assert pck_per_species(answers) == {"cat": 50, "cow": 100}


def test_ap_is_the_share_of_thresholds_that_the_oks_passes():
    error = np.sqrt(-np.log(0.77) * 2 * 4000 * 0.2**2)  # An OKS of 0.77 passes 0.5 to 0.75.
    assert oks_ap([answer([error], [1])], np.array([0.1])) == pytest.approx(60)
