"""The footage recipe's arithmetic, against SciPy, OpenCV and drawn pixels."""

from dataclasses import replace

import mmfauna_runtime.openmmlab  # noqa: F401

import cv2
import numpy as np
import pytest
import torch
from mmpose.registry import MODELS
from scipy.linalg import orthogonal_procrustes

from inc_animal_pose.datasets.crop import Crop, encode_picture
from inc_animal_pose.datasets.crop_dataset import Entry
from inc_animal_pose.footage.augmentation import Augmentation, RandomViews, View
from inc_animal_pose.footage.dataset import FootageSamples
from inc_animal_pose.footage.found import FoundPose, Wanted
from inc_animal_pose.footage.geometry import ImagePyramid, Similarity, are_inside, to_complex, to_xy
from inc_animal_pose.footage.inference import as_inference
from inc_animal_pose.footage.layout import Layout
from inc_animal_pose.footage.locator_maps import Proposal, decode_maps, encode_maps
from inc_animal_pose.footage.measure_layout import Resolution, measure_layout
from inc_animal_pose.footage.scenes import Scene, cut_scenes
from inc_animal_pose.footage.template import Template
from inc_animal_pose.footage.whole_graph import WholeGraph
from inc_animal_pose.registry import register
from mmfauna_data.fingerprint import Fingerprint
from mmfauna_data.images import write_image
from mmfauna_data.labels import Animal, Labels, Picture, Skeleton
from mmfauna_runtime.running import load_config

SHAPE = np.array([0.5, 0.2 - 0.2j, 0.2 + 0.2j, -0.5])
SKELETON = Skeleton.from_names(["nose", "left_ear", "right_ear", "tail"])


def turns(rng, count):
    return np.exp(2j * np.pi * rng.random(count))


def spot(image):
    """The centroid of the brightness."""
    moments = cv2.moments(image.astype(np.float32))
    return complex(moments["m10"], moments["m01"]) / moments["m00"]


@pytest.mark.parametrize("seed", range(12))
def test_a_warp_moves_pixels_as_it_moves_points(seed):
    rng = np.random.default_rng(seed)
    point, scale = complex(*rng.uniform(120, 180, 2)), 2 ** rng.uniform(-3, 0.5)
    rows, columns = np.mgrid[:301, :333]
    image = (250 * np.exp(-(abs(columns + 1j * rows - point) ** 2) / 288)).round().astype(np.uint8)
    target = complex(*rng.uniform(60, 70, 2))
    transform = Similarity.taking(point, target, scale * turns(rng, 1)[0], mirrored=seed % 2 == 1)
    assert abs(spot(ImagePyramid(image).warp(transform, (128, 128), 0)) - target) < 0.08
    assert transform.undo(target) == pytest.approx(point)


@pytest.mark.parametrize("seed", range(5))
def test_a_fit_is_the_procrustes_rotation_of_the_labelled_points(seed):
    rng = np.random.default_rng(seed)
    pose = SHAPE * turns(rng, 1) + (3 - 2j) + to_complex(rng.normal(0, 0.03, (4, 2)))
    pose[seed % 4] = np.nan
    centre, heading = Template(SHAPE, np.full(4, 0.25)).fit(pose)
    own, given = (to_xy(z[np.isfinite(pose)]) for z in (SHAPE, pose))
    rotation, _ = orthogonal_procrustes(own - own.mean(0), given - given.mean(0))
    assert to_xy(heading) == pytest.approx(rotation[0], abs=1e-5)
    assert to_xy(centre) == pytest.approx(given.mean(0) - own.mean(0) @ rotation, abs=1e-5)


def test_a_waving_limb_has_little_say_in_the_heading():
    rng = np.random.default_rng(0)
    shapes = np.tile(SHAPE, (50, 1)) + to_complex(rng.normal(0, 0.01, (50, 4, 2)))
    shapes[:, 3] = 0.7 * turns(rng, 50)
    headings = turns(rng, 50)
    poses = shapes * headings[:, None] + to_complex(rng.normal(0, 9, (50, 1, 2)))
    errors = Template.of(poses, SKELETON.flip_indices()).fit(poses)[1] / headings
    unweighted = Template(SHAPE, np.ones(4)).fit(poses)[1] / headings
    assert np.angle(errors / errors.mean()).std() < 0.25 * np.angle(unweighted).std()


def test_the_locators_maps_give_back_each_centre_and_heading():
    centres, headings = np.array([13.3 + 20.1j, 45.7 + 41j]), np.exp([0.4j, -2.9j])
    proposals = decode_maps(encode_maps(centres, headings, 64, 30), 0.2, Similarity(1, 0))
    proposals.sort(key=lambda proposal: proposal.centre.real)
    assert [p.centre for p in proposals] == pytest.approx(centres, abs=1e-4)
    assert [p.heading for p in proposals] == pytest.approx(headings, abs=1e-4)


def scenes_of(folder, size=(200, 160), length=50, headings=None, skeleton=SKELETON):
    """Frames of one animal whose left ear is the only bright spot."""
    rng, animals = np.random.default_rng(0), []
    for number, heading in enumerate(turns(rng, 8) if headings is None else headings):
        pose = SHAPE * length * heading + complex(*size) / 2 + number
        image = np.zeros((size[1], size[0], 3), np.uint8)
        cv2.circle(image, to_xy(16 * pose[1]).round().astype(int), length, (255,) * 3, -1, 16, 4)
        write_image(path := folder / f"{size[0]}-{length}" / f"{'abcdefgh'[number]}.png", image)
        animals.append(Animal.from_points(Picture(path, path.name), "mouse", to_xy(pose)))
    labels = Labels(folder, SKELETON, tuple(a.picture for a in animals), tuple(animals))
    return [Scene(crop) for crop in cut_scenes(labels.on(skeleton))]


@pytest.mark.parametrize(("size", "length"), [((200, 160), 50), ((1600, 1500), 700)])
def test_labels_follow_the_pixels_through_turns_mirrors_and_halvings(tmp_path, size, length):
    scenes, flips = scenes_of(tmp_path, size, length), SKELETON.flip_indices()
    layout = measure_layout(scenes, flips, Resolution())
    views = RandomViews(scenes, layout, flips, Augmentation(empty=0, backwards=0, turn=3))
    np.random.seed(0)
    bright = set()
    for scene in scenes * 3:
        view, _ = views.crop(scene)
        gaps = abs(view.poses[0] - spot(view.image))
        if are_inside(view.poses[0, 1:3] - (4 + 4j), np.subtract(layout.crop_size, 8)).all():
            assert gaps.min() < 0.03 * layout.crop_length
            bright.add(gaps.argmin())
    assert bright == {1, 2}  # A mirrored left ear is a right ear.


def test_a_further_camera_keeps_the_crop_and_is_recognised(tmp_path):
    first, flips = scenes_of(tmp_path), SKELETON.flip_indices()
    earlier = Layout.from_json(measure_layout(first, flips, Resolution()).to_json())
    more = [*scenes_of(tmp_path, (400, 300), 120), *scenes_of(tmp_path, length=54), *first]
    layout = measure_layout(more, flips, Resolution(), earlier)
    assert (layout.crop_size, layout.crop_length) == (earlier.crop_size, earlier.crop_length)
    assert layout.animal_lengths((160, 200)) == [50]
    assert layout.animal_lengths((400, 300)) == [120]
    assert {60, 120} <= set(layout.animal_lengths((200, 150)))  # Halved, or cut down.


def test_only_an_animal_that_fills_the_frame_and_never_turns_goes_unsought(tmp_path):
    held = scenes_of(tmp_path, length=150, headings=[1] * 8)
    assert measure_layout(held, None, Resolution()).locator_length is None
    for free in (scenes_of(tmp_path, length=140), scenes_of(tmp_path, headings=[1] * 8)):
        assert measure_layout(free, None, Resolution()).locator_length is not None


def test_the_whole_graph_poses_a_held_animal_as_the_predictor_does(tmp_path, repo):
    register("footage")
    torch.manual_seed(0)
    config = load_config(repo / "tests/tiny_footage.py", {"model.head.out_channels": 4})
    estimator, scenes = (
        MODELS.build(config.model),
        scenes_of(tmp_path, length=150, headings=[1] * 8),
    )
    layout = estimator.layout = measure_layout(scenes, None, Resolution(frame_pixels=64**2))
    ((pose,),) = estimator.predictor().find([scenes[0].pixels(False)], 150, Wanted(1, threshold=0))
    graph = WholeGraph(estimator, layout.cameras[0], 1).eval()
    with torch.no_grad():
        points, scores, sureness = graph(torch.tensor(scenes[0].pixels(True)))
    assert points[0].numpy() == pytest.approx(to_xy(pose.points), abs=0.2)
    assert scores[0].numpy() == pytest.approx(pose.scores, rel=0.05)
    assert sureness.item() == pytest.approx(pose.score, rel=0.05)


@pytest.mark.parametrize(("names", "frames"), [(["nose"], 8), (["nose", "tail"], 1)])
def test_one_keypoint_or_one_frame_gives_finite_targets(tmp_path, names, frames):
    skeleton = SKELETON.subset(names)
    entries = [Entry(scene.crop) for scene in scenes_of(tmp_path, skeleton=skeleton)[:frames]]
    layout = measure_layout([Scene(entry.crop) for entry in entries], None, Resolution())
    samples = FootageSamples(entries, skeleton, layout, None, Augmentation())
    np.random.seed(0)
    batch = [samples[number % frames]["inputs"] for number in range(20)]
    assert all(np.isfinite(array).all() for arrays in batch for array in arrays.values())
    assert np.mean([arrays["placed"] for arrays in batch]) > 0.6


def test_only_a_thin_limb_that_labels_ever_hide_is_erased(tmp_path):
    scenes = scenes_of(tmp_path)
    scenes[0] = Scene(replace(scenes[0].crop, labelled=np.array([True, False, True, False])))
    layout = measure_layout(scenes, None, Resolution())
    views = RandomViews(scenes, layout, None, Augmentation(erase=1))
    image = np.zeros((100, 100), np.uint8)
    image[30:70, 30:70] = image[50, 70:90] = image[10:30, 50] = 200  # A body with two legs.
    view = View(image, np.array([[50 + 10j, 50 + 50j, 40 + 40j, 89 + 50j]]), 80)
    np.random.seed(0)
    results = [views.erased(view) for _ in range(20)]
    assert {tuple(np.flatnonzero(hidden)) for _, hidden in results} == {(), (3,)}
    assert all(bool(own.image[50, 89]) != hidden[3] for own, hidden in results)


def test_a_crop_has_no_more_pixels_than_its_frame_gives_unless_that_is_few(tmp_path):
    def crop_length(length):
        scenes = scenes_of(tmp_path, (3 * length, 3 * length), length)
        return measure_layout(scenes, None, Resolution()).crop_length

    assert crop_length(40) > 80 and crop_length(600) < 200
    assert crop_length(120) == pytest.approx(120, rel=0.12)


def test_neighbours_are_pasted_only_among_animals_of_one_contrast():
    def scene(floor, coat):
        image = cv2.circle(np.full((200, 200, 3), floor, np.uint8), (100, 100), 12, (coat,) * 3, -1)
        pose, box = to_xy(SHAPE * 50 + 100 + 100j), np.array([75.0, 75, 125, 125])
        picture = Fingerprint.of(image).to_text()
        crop = Crop("mouse", encode_picture(image), box, pose, np.ones(4, bool), picture)
        return Scene(replace(crop, neighbours=pose[None] + 900))

    scenes = [scene(40, 230), scene(40, 230), scene(200, 10)]
    settings = Augmentation(empty=0, backwards=0, neighbour=1)
    views = RandomViews(scenes, measure_layout(scenes, None, Resolution()), None, settings)
    np.random.seed(0)
    for own, coat in ((scenes[0], 230), (scenes[2], 10)):
        crops = [views.crop(own)[0] for _ in range(80)]
        centres = [(c.image, views.layout.place(c.poses, c.length)[0]) for c in crops]
        levels = [
            image[round(z.imag), round(z.real)]
            for image, places in centres
            for z in places[are_inside(places - (1 + 1j), np.subtract(image.shape[::-1], 2))]
        ]
        assert len(levels) > len(crops) and np.abs(np.subtract(levels, coat, dtype=int)).max() < 25


@pytest.mark.parametrize("batch_size", [1, 3, 50])
def test_each_image_gets_its_own_outputs_and_is_computed_once(batch_size):
    computed = []

    def forward(images):
        assert len(images) <= batch_size
        computed.extend(images[:, 0, 0, 0])
        return images.sum((1, 2, 3)), images[:, 0, 0]

    network, rng = as_inference(forward, batch_size), np.random.default_rng(0)
    for count in (0, 1, 40, 7):
        levels = rng.integers(30, size=count)
        outputs = network([np.full((2, 3), level, np.uint8) for level in levels])
        assert [total for total, _ in outputs] == list(6 * levels)
    assert len(computed) == len(set(computed))


@pytest.mark.parametrize(("shift", "turn", "count"), [(22, -1, 1), (30j, -1, 2), (30j, 1, 2)])
def test_a_second_pose_on_one_body_is_dropped_and_a_neighbour_is_kept(shift, turn, count):
    spine, ones = np.linspace(-50, 50, 9) + 0j, np.ones(9, np.float32)
    poses = [
        FoundPose(centre + heading * spine, ones, fit, ones, ones, Proposal(centre, heading))
        for centre, heading, fit in [(shift, turn, 0.7), (0, 1, 0.9)]
    ]
    assert [pose.fit for pose in Wanted(2).choose(poses, 100)] == [0.9, 0.7][:count]
