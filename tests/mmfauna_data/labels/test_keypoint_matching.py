import numpy as np
import pytest

from mmfauna_data.errors import UserError
from mmfauna_data.labels import PAPER_KEYPOINTS, Skeleton, match_keypoints, read_labels
from mmfauna_data.labels.formats.coco_writer import write_labels


def skeleton(*names):
    return Skeleton.from_names(names)


@pytest.mark.parametrize(
    "name", ["L_F_Paw", "leftFrontPaw", "paw front left", "LF-paw", "Left forepaw"]
)
def test_spellings_of_one_keypoint_match(name):
    match = match_keypoints(skeleton(*PAPER_KEYPOINTS), skeleton(name))
    assert match.pairs == ((name, "left_front_paw"),)


@pytest.mark.parametrize("name", ["left_knee", "Nearfrontfoot", "snout", "left_paw"])
def test_anatomy_is_never_guessed(name):
    match = match_keypoints(skeleton(*PAPER_KEYPOINTS), skeleton(name))
    assert (match.pairs, match.new) == ((), (name,))
    assert match.merged.keypoints == (*PAPER_KEYPOINTS, name)


def test_ap10k_maps_to_animal_pose_in_both_directions(data_root):
    ap10k = read_labels(data_root / "formats/coco/ap10k/test_ap10k.json").skeleton
    animal_pose = read_labels(data_root / "animalpose/val.json").skeleton
    match = match_keypoints(animal_pose, ap10k)
    assert match.renames["left_knee"] == "left_back_knee"
    assert match.renames["right_elbow"] == "right_front_knee"
    assert match.renames["root_of_tail"] == "tailbase"
    assert match.new == ("neck",)
    assert {(b, a) for a, b in match.pairs} == set(match_keypoints(ap10k, animal_pose).pairs)


def test_a_mapping_file_renames_and_leaves_out(data):
    labels = read_labels(data.coco())
    mapping = data.write("map.yaml", "nose: Snout\nright_ear: null\n")
    match = match_keypoints(skeleton("L_Ear", "tail", "snout"), labels.skeleton, mapping)
    assert "nose -> snout" in match.describe() and match.ignored == ("right_ear",)
    animal = labels.on(match.merged, match).animals[2]
    assert animal.keypoints.tolist() == [[40, 16], [0, 0], [8, 8]]
    assert animal.labelled.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"z": "a"}, "no keypoint 'z'"),
        ({"x": "z"}, "one of the model's keypoints"),
        ({"x": "a", "b": "a"}, "Two keypoints"),
        ({"x": "b"}, "needs a line"),
    ],
)
def test_a_faulty_mapping_is_refused(mapping, message):
    with pytest.raises(UserError, match=message):
        match_keypoints(skeleton("a", "b"), skeleton("x", "b"), mapping)


@pytest.mark.parametrize(
    ("names", "flips"),
    [
        (("snout", "leftear", "rightear"), [0, 2, 1]),
        (("EarR", "EarL"), [1, 0]),
        (("ear1", "ear2"), None),
        (("left_eye", "nose"), None),
        (("Nearknee", "Offknee"), None),
        (("eye_l", "eye_r", "pawl", "pawr"), None),
    ],
)
def test_flip_pairs_are_known_only_where_the_names_settle_them(names, flips):
    assert skeleton(*names).flip_indices() == flips


def test_flips_belong_to_a_species():
    known = skeleton("left_eye", "right_eye")
    assert match_keypoints(known, skeleton("L_Ear", "R_Ear")).merged.flip_indices() == [1, 0, 3, 2]
    wings = match_keypoints(known, skeleton("wing1", "wing2"))
    assert (wings.merged.flip_pairs, wings.renamed.flip_pairs) == (known.flip_pairs, None)
    assert "no keypoint has left or right" in wings.describe()
    mapped = match_keypoints(known, skeleton("a", "b"), {"a": "right_eye", "b": "left_eye"})
    assert mapped.renamed.flip_indices() == [1, 0]


@pytest.mark.parametrize("pattern", ["keypoint_{}", "{}", "bodypart{}", "kp {}", "new_part_{}"])
def test_numbered_keypoints_match_only_within_a_species(pattern):
    numbered = skeleton(*map(pattern.format, range(3)))
    mouse = match_keypoints(Skeleton(()), numbered, species="mouse")
    vole = match_keypoints(mouse.merged, numbered, species="vole")
    assert not vole.pairs and len(vole.merged) == 6
    for name, first in (("mouse", mouse), ("vole", vole)):
        again = match_keypoints(vole.merged, numbered, species=name, earlier=first.renames)
        assert (again.renames, again.merged) == (first.renames, vole.merged)
    a, b, _ = numbered.keypoints
    assert match_keypoints(mouse.merged, numbered, {a: b}, species="vole").pairs == ((a, b),)


def test_each_species_keeps_its_own_skeleton(data):
    def add_birds(content):
        names = ["wing1", "Nose", "wing2"]
        content["categories"].append({"id": 2, "name": "bird", "keypoints": names})
        content["annotations"][2]["category_id"] = 2

    labels = read_labels(data.coco(add_birds))
    assert labels.skeleton.keypoints == (*data.names, "wing1", "wing2")
    write_labels(labels, data.root / "again.json")
    for whole in (labels, read_labels(data.root / "again.json")):
        cats, birds = whole.of_species(["cat"]), whole.of_species(["bird"])
        assert cats.skeleton.flip_pairs == (("left_ear", "right_ear"),)
        assert birds.skeleton == Skeleton(("wing1", "Nose", "wing2"))
        np.testing.assert_array_equal([a.points for a in cats.animals + birds.animals], data.points)
    birds = labels.with_keypoints(["wing2", "left_ear", "nose"]).of_species(["bird"])
    assert birds.skeleton.keypoints == ("wing2", "Nose")
    np.testing.assert_array_equal(birds.animals[0].points, data.points[2][[2, 1]])


def test_matching_ignores_the_order_of_keypoints():
    known = skeleton(*PAPER_KEYPOINTS)
    for seed in range(5):
        names = [name.title() for name in np.random.default_rng(seed).permutation(PAPER_KEYPOINTS)]
        match = match_keypoints(known, skeleton(*names))
        assert match.renames == {name: name.lower() for name in names}
        assert Skeleton.from_dict(match.merged.to_dict()) == known
