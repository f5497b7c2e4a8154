"""Identities, smoothing and gap filling, on generated tracks."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mmfauna.inference import smoothing
from mmfauna.inference.identities import assign_identities
from mmfauna.inference.link_costs import NEW_TRACK_COST
from mmfauna.inference.linker import best_matches
from mmfauna.inference.smoothing import smooth
from mmfauna.inference.tracker import Tracker
from mmfauna.results import Pose, Prediction
from mmfauna_data.boxes import box_around
from mmfauna_data.errors import UserError
from mmfauna_data.pictures import Picture, VideoFrame


def pose_at(place, number=None, heading=1, noise=None, score=0.9, species="vole", **fields):
    """An animal 40 pixels long. `place` and `heading` are complex, and `noise` is a generator."""
    points = place + heading * np.array([20, 6j, -20])
    keypoints = np.column_stack([points.real, points.imag])
    keypoints += noise.normal(0, 1, (3, 2)) if noise else 0
    return Pose(
        species=species,
        box=box_around(keypoints),
        number=number,
        keypoints=keypoints.astype(np.float32),
        scores=np.full(3, score, np.float32),
        **fields,
    )


def recording(frames, path="clip.mp4"):
    """Predictions for a list of each frame's poses."""
    return [
        Prediction(VideoFrame(Path(path), f"{path}/{number:06d}", frame=number), poses)
        for number, poses in enumerate(frames)
    ]


def live(predictions, animals=None):
    tracker = Tracker(animals)
    return [Prediction(p.picture, tracker.follow(p.animals)) for p in predictions]


def given_to(predictions, what="identity"):
    """What each true animal, which a pose's `number` holds, was ever taken for."""
    found = defaultdict(set)
    for prediction in predictions:
        for pose in prediction.animals:
            found[pose.number].add(getattr(pose, what))
    return dict(found)


def assert_one_each(predictions, count):
    assert sorted(map(sorted, given_to(predictions).values())) == [[n + 1] for n in range(count)]


def shuffled(frames, seed=0):
    rng = np.random.default_rng(seed)
    return recording([[poses[i] for i in rng.permutation(len(poses))] for poses in frames])


@pytest.mark.parametrize("seed", range(20))
def test_matches_are_the_cheapest(seed):
    rng = np.random.default_rng(seed)
    costs = rng.uniform(0, 2 * NEW_TRACK_COST, rng.integers(1, 6, 2))
    savings = np.maximum(NEW_TRACK_COST - costs, 0)
    best = savings[linear_sum_assignment(savings, maximize=True)].sum()
    matches = best_matches(costs)
    assert sum(savings[row, column] for row, column, _ in matches) == pytest.approx(best)
    assert all(margin >= 0 for *_, margin in matches)


@pytest.mark.parametrize("method", [live, assign_identities])
@pytest.mark.parametrize("limit", [None, 3])
def test_identities_survive_crossing_flicker_and_any_order(method, limit):
    frames = [
        [pose_at(5 * t + 100j, 0), pose_at(300 - 5 * t + 112j, 1, heading=-1)]
        + [pose_at(40 + 300j, 2)] * (t > 10 and not 30 < t < 36)
        for t in range(60)
    ]
    assert_one_each(list(method(shuffled(frames), limit)), 3)


@pytest.mark.parametrize("method", [live, assign_identities])
def test_a_crowd_with_noise_and_drop_outs_keeps_its_identities(method):
    rng = np.random.default_rng(0)
    places, headings = rng.uniform(0, 600, (30, 2)) @ [1, 1j], np.exp(7j * rng.random(30))
    frames = []
    for t in range(80):
        headings = headings * np.exp(0.1j * rng.normal(size=30))
        places = places + 3 * headings
        seen = np.flatnonzero((rng.random(30) > 0.05) | (t < 3))
        frames.append([pose_at(places[n], n, headings[n], noise=rng) for n in seen])
    assert_one_each(list(method(shuffled(frames))), 30)


@pytest.mark.parametrize(("limit", "expected"), [(None, 3), (2, 2)])
def test_live_an_animal_that_returns_elsewhere_is_new_unless_the_count_is_known(limit, expected):
    frames = [[pose_at(0, 0), pose_at(500, 1)], [], [pose_at(500 + 400j, 1)]]
    assert given_to(live(recording(frames), limit)) == {0: {1}, 1: {2, expected}}


def test_one_animal_that_comes_and_goes_is_one_and_false_poses_take_nothing():
    frames = []
    for visit in range(4):
        frames += [[pose_at(300j * visit + 2 * t, 0)] for t in range(40)] + [[] for _ in range(90)]
    frames[20].append(pose_at(900, "beside"))
    frames[70].append(pose_at(900, "faint", score=0.2))
    frames[30] = [pose_at(900, "instead")]
    assert given_to(assign_identities(recording(frames))) == {0: {1}}


@pytest.mark.parametrize("steady", [False, True])
def test_passers_by_each_get_an_identity(steady):
    rng = np.random.default_rng(1)
    arrivals = 10 * np.arange(30) if steady else np.sort(rng.integers(0, 300, 30))
    frames = [
        [pose_at(10 * (t - s) + 60j * n, n) for n, s in enumerate(arrivals) if 0 <= t - s < 40]
        for t in range(340)
    ]
    assert_one_each(list(assign_identities(shuffled(frames))), 30)


def test_a_brief_visitor_is_kept():
    frames = [[pose_at(0, 0)] + [pose_at(400, 1)] * (100 < t < 160) for t in range(2500)]
    assert_one_each(list(assign_identities(recording(frames))), 2)


def test_frames_far_apart_in_time_lose_no_pose():
    places = np.random.default_rng(0).uniform(0, 3000, (30, 2, 2)) @ [1, 1j]
    frames = [[pose_at(place, 0) for place in pair] for pair in places]
    results = assign_identities(recording(frames))
    assert [[pose.identity for pose in p.animals] for p in results] == [[1, 2]] * 30


@pytest.mark.parametrize("seed", range(4))
def test_a_pose_that_falls_on_its_neighbour_swaps_nothing(seed):
    rng = np.random.default_rng(seed)
    frames = [
        [pose_at(0, 0, noise=rng), pose_at(0, 0, noise=rng) if 20 < t < 40 else pose_at(35j, 1)]
        for t in range(60)
    ]
    assert_one_each(list(assign_identities(shuffled(frames, seed))), 2)


def rebound(cues):
    """Two animals meet unseen and turn back, where by their motion they would have crossed."""
    frames = []
    for t in range(240):
        away = 3 * abs(t - 120)
        poses = [pose_at(side * away, n, 1j, **cues(n)) for n, side in enumerate((-1, 1))]
        frames.append(poses if away > 12 else [])
    return shuffled(frames)


@pytest.mark.parametrize(("strength", "switches"), [(0.7, False), (0, True)])
def test_appearance_decides_only_where_it_tells_animals_apart(strength, switches):
    rng = np.random.default_rng(0)
    looks = rng.normal(size=(2, 16))

    def cues(number):
        look = strength * looks[number] + rng.normal(size=16) + 5
        return {"appearance": look / np.linalg.norm(look)}

    identities = given_to(assign_identities(rebound(cues)))
    assert identities[0] == {1, 2} if switches else len(identities[0]) == 1


def noisy_likeness(names):
    rng = np.random.default_rng(0)

    def cues(number):
        guess = number if rng.random() < 0.8 else rng.integers(len(names))
        return {"likeness": {name: -30.0 * (n != guess) for n, name in enumerate(names)}}

    return cues


def test_names_hold_through_a_meeting_though_single_frames_err():
    predictions = rebound(noisy_likeness(["male", "female", "absent"]))
    results = list(assign_identities(predictions))
    assert given_to(results, "individual") == {0: {"male"}, 1: {"female"}}
    assert given_to(results) == {0: {2}, 1: {1}}
    assert given_to(live(predictions)[-50:], "individual") == {0: {"male"}, 1: {"female"}}


def test_names_undo_a_swap_that_motion_never_noticed():
    cues = noisy_likeness(["a", "b"])
    frames = [[pose_at(90j * (n ^ (t >= 300)), n, **cues(n)) for n in (0, 1)] for t in range(600)]
    results = list(assign_identities(shuffled(frames)))
    assert given_to(results[:300] + results[320:], "individual") == {0: {"a"}, 1: {"b"}}


@pytest.mark.parametrize("seed", range(3))
def test_names_that_are_guesses_do_not_overrule_motion(seed):
    guesses = np.random.default_rng(seed).integers(2, size=(2, 40)).repeat(25, axis=1)
    frames = [
        [pose_at(90j * n, n, likeness={"a": -9 * g, "b": 9 * g - 9}) for n, g in enumerate(pair)]
        for pair in guesses.T
    ]
    assert all(len(names) == 1 for names in given_to(assign_identities(shuffled(frames))).values())


def test_named_animals_that_take_turns_keep_their_names():
    frames = []
    for number in (0, 1, 0):
        likeness = {"a": -5.0 * number, "b": -5.0 * (1 - number)}
        frames += [[pose_at(t, number, likeness=likeness)] for t in range(60)] + [[]] * 30
    assert given_to(assign_identities(recording(frames)), "individual") == {0: {"a"}, 1: {"b"}}


def test_a_toss_up_is_marked():
    frames = [[pose_at(-100j, 0), pose_at(100j, 1)] for _ in range(20)] + [[]] * 20
    frames += [[pose_at(-100, 0), pose_at(100, 1)] for _ in range(20)]
    results = assign_identities(recording(frames))
    assert {p.picture.frame for p in results for a in p.animals if a.identity_score < 0.9} == {40}


@pytest.mark.parametrize("method", [live, assign_identities])
def test_species_never_share_a_track(method):
    frames = [[pose_at(t, t // 10, species=["cat", "dog"][t // 10])] for t in range(20)]
    assert given_to(method(recording(frames))) == {0: {1}, 1: {2}}


def test_each_video_starts_afresh_and_images_have_no_identities():
    still = Prediction(Picture(Path("a.png"), "a.png"), [pose_at(0, "still")])
    first, second = (recording([[pose_at(500 * n, n)]], f"{n}.mp4") for n in range(2))
    results = assign_identities([*first, still, *second])
    assert given_to(results) == {0: {1}, "still": {None}, 1: {1}}


def test_smoothing_removes_a_spike_and_leaves_steady_motion_alone():
    frames = [[pose_at(3 * t + 80j * (t == 10), identity=1)] for t in range(20)]
    heights = [p.animals[0].keypoints[0] for p in smooth(recording(frames), window=5)]
    np.testing.assert_allclose(heights, [pose_at(3 * t).keypoints[0] for t in range(20)])


def test_only_short_gaps_of_one_sure_identity_are_filled():
    missing = {3, 4, 10, 11, 12, 16, 21}
    frames = [
        [] if t in missing else [pose_at(3 * t, identity=1 + (t > 21), identity_score=t != 17)]
        for t in range(25)
    ]
    frames[7] = [pose_at(500, identity=1, score=0.1)]
    results = list(smooth(recording(frames), max_gap=2, min_score=0.7))
    assert {p.picture.frame for p in results if not p.animals} == missing - {3, 4}
    for t in (3, 4, 7):
        (pose,) = results[t].animals
        np.testing.assert_allclose(pose.keypoints, pose_at(3 * t).keypoints, atol=1e-4)
        assert all(0.7 <= score < 0.70001 for score in pose.scores.tolist())


def test_smoothing_in_blocks_is_smoothing_all_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    frames = [
        [replace(pose_at(t, identity=n, noise=rng), scores=rng.random(3)) for n in (1, 2)]
        for t in range(90)
    ]
    predictions = recording([[pose for pose in f if rng.random() < 0.8] for f in frames])

    def smoothed():
        results = smooth(predictions, window=5, max_gap=3)
        return [[(a.keypoints.tolist(), a.scores.tolist()) for a in p.animals] for p in results]

    whole = smoothed()
    monkeypatch.setattr(smoothing, "_BLOCK_FRAMES", 4)
    assert smoothed() == whole


@pytest.mark.parametrize(("window", "gap"), [(4, 0), (1, 0), (-3, 0), (0, -1)])
def test_impossible_smoothing_is_refused(window, gap):
    with pytest.raises(UserError, match="number of frames"):
        smoothing.check_smoothing(window, gap)


def test_a_false_third_animal_now_and_then_leaves_a_pair_its_names():
    def named(place, number):
        likeness = {"ada": -3.0, "bo": -3.0} | {("ada", "bo")[number % 2]: -0.05}
        return pose_at(place, number, likeness=likeness)

    frames = [[named(frame, 0), named(frame + 200j, 1)] for frame in range(400)]
    for frame in (start + step for start in range(20, 400, 80) for step in range(8)):
        frames[frame].append(named(frame + 500j, 2))
    given = given_to(assign_identities(recording(frames)), "individual")
    assert given == {0: {"ada"}, 1: {"bo"}}
