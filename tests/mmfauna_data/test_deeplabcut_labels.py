"""DeepLabCut's and Lightning Pose's tables, written by pandas as those programs write them."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import ExifTags, Image

from mmfauna_data.errors import UserError
from mmfauna_data.labels import read_labels
from mmfauna_data.labels.formats.deeplabcut_project import ProjectHeader, read_project_header

PARTS = ["nose", "left_ear", "right_ear"]
SIZE = (80, 60)


def table(video="v1", parts=PARTS, individuals=(), scorer="Ada", axes="xy"):
    levels = {"scorer": [scorer], "individuals": individuals, "bodyparts": parts, "coords": [*axes]}
    levels = {name: values for name, values in levels.items() if values}
    columns = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    values = np.random.default_rng(0).uniform(2, 58, (3, len(columns))).round(2)
    return pd.DataFrame(values, [f"labeled-data/{video}/img{n}.png" for n in range(3)], columns)


def save(root, frame, name=None):
    """Write a table into its video's folder, with its images."""
    folder = (root / frame.index[0]).parent
    folder.mkdir(parents=True, exist_ok=True)
    for image in frame.index:
        Image.new("RGB", SIZE).save(root / image)
    frame.to_csv(path := folder / (name or f"CollectedData_{frame.columns[0][0]}.csv"))
    return path


def configure(root, **config):
    (root / "config.yaml").write_text(yaml.safe_dump({"scorer": "Ada", **config}))
    return root


def assert_points(labels, frame):
    expected = frame.to_numpy().reshape(-1, len(labels.skeleton), 2)
    np.testing.assert_allclose([animal.points for animal in labels.animals], expected, atol=1e-4)


def noted(labels, *words):
    return any(all(word in note for word in words) for note in labels.notes)


def three_columns(frame):
    return frame.set_axis(pd.MultiIndex.from_tuples([tuple(n.split("/")) for n in frame.index]))


def read_and_saved_by_pandas(frame, path, **options):
    three_columns(frame).to_csv(path)
    pd.read_csv(path, **options).to_csv(path)


def merged_cells(frame, path):
    lines = frame.to_csv().splitlines()
    lines[1] = "bodyparts," + ",,".join(PARTS)
    path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: three_columns(frame).to_csv(path),
        lambda frame, path: frame.rename(index=lambda n: n.replace("/", "\\")).to_csv(path),
        lambda frame, path: frame.rename(index=lambda n: f"/home/ada/project/{n}").to_csv(path),
        lambda frame, path: frame.rename_axis("image").to_csv(path),
        lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda frame, path: frame.to_csv(path, sep="\t", na_rep="NaN", lineterminator="\r\n"),
        lambda frame, path: path.write_text(frame.to_csv().replace(",,\n", "\n")),
        lambda frame, path: read_and_saved_by_pandas(frame, path),
        lambda frame, path: read_and_saved_by_pandas(frame, path, header=[0, 1, 2], index_col=0),
        merged_cells,
    ],
)
def test_tables_are_read_as_pandas_and_spreadsheets_leave_them(tmp_path, write):
    frame = table()
    frame.iloc[1, 4:] = np.nan
    path = save(configure(tmp_path, skeleton=[["nose", "Right ear"], ["bodypart1", "x"]]), frame)
    write(frame, path)
    for source in (path, path.parent, tmp_path, tmp_path / "config.yaml"):
        labels = read_labels(source)
        assert_points(labels, frame)
        assert [picture.path for picture in labels.pictures] == [tmp_path / n for n in frame.index]
        assert labels.skeleton.edges == (("nose", "right_ear"),) and labels.notes == ()


def test_a_missing_image_does_not_shift_the_labels(tmp_path):
    path = save(tmp_path, table())
    (path.parent / "img0.png").unlink()
    assert_points(read_labels(path), table())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("img1.png,35.97", "img1.png,ten", "line 5: nose's x is 'ten'"),
        ("img1.png,35.97", "img1.png,35,97", "line 5: there are 8 cells"),
        ("labeled-data/v1/img1.png", "", "line 5: the row does not name its image"),
        ("coords,x,y", "coords,x,likelihood", "one x column and one y column"),
        ("left_ear", "nose", "'nose' two x columns"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place(tmp_path, old, new, message):
    path = save(tmp_path, table())
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        read_labels(path)


def test_the_config_chooses_videos_scorer_and_parts(tmp_path):
    for frame in (table("v.1"), table("discarded"), table("v2", scorer="Bob")):
        save(tmp_path, frame)
    save(tmp_path, table("v3"), "machinelabels.csv")
    videos = {r"C:\videos\v.1.avi": {}, "/videos/v2.mp4": {}, "v3.mp4": {}}
    labels = read_labels(configure(tmp_path, video_sets=videos, bodyparts=["left_ear", "nose"]))
    assert labels.skeleton.keypoints == ("left_ear", "nose")
    assert_points(labels, table().iloc[:, [2, 3, 0, 1]])
    assert noted(labels, "video_sets", "discarded") and noted(labels, "scorer", "v2/")
    assert noted(labels, "not in config.yaml", "right_ear") and noted(labels, "machine", "v3")


def test_rules_that_would_leave_nothing_are_not_applied(tmp_path):
    save(tmp_path, table("v1", scorer="Bob"))
    save(tmp_path, table("v2", scorer="Bob"))
    labels = read_labels(configure(tmp_path, video_sets={"demo": {}}, bodyparts=["bodypart1"]))
    assert len(labels.animals) == 6 and list(labels.skeleton.keypoints) == PARTS


@pytest.mark.parametrize("declared", [PARTS, None])
def test_a_part_that_was_respelled_is_one_keypoint(tmp_path, declared):
    save(tmp_path, table("v1"))
    save(tmp_path, table("v2", ["Nose", "Left_ear", "rightEar"]))
    labels = read_labels(configure(tmp_path, bodyparts=declared))
    assert_points(labels, pd.concat([table(), table()]))
    assert labels.skeleton.flip_pairs == (("left_ear", "right_ear"),)


@pytest.mark.parametrize("point", [(0, 0), (-1, -1), (-400, 30), (30, 60), (9000, 9), (5, np.nan)])
def test_placeholder_points_are_unlabelled(tmp_path, point):
    frame = table()
    frame.iloc[1, :2] = point
    labels = read_labels(save(tmp_path, frame))
    frame.iloc[1, :2] = np.nan
    assert_points(labels, frame)
    assert noted(labels, "unlabelled (1)", "nose in labeled-data/v1/img1.png")


def test_likelihoods_are_dropped_from_labels_but_mark_other_tables_as_predictions(tmp_path):
    frame = table(axes=["x", "y", "likelihood"])
    assert_points(read_labels(save(tmp_path, frame)), frame.drop(columns="likelihood", level=2))
    with pytest.raises(UserError, match="predictions, not labels"):
        read_labels(save(tmp_path, frame, "machinelabels.csv"))


def test_a_column_of_remarks_is_left_out(tmp_path):
    labels = read_labels(save(tmp_path, table().assign(remarks="blurred")))
    assert_points(labels, table())
    assert noted(labels, "Columns", "remarks")


def test_lightning_pose_keeps_only_visible_points(tmp_path):
    frame = table(axes=["x", "y", "visible"])
    frame.iloc[:, 2::3] = [[2, 2, 2], [2, 1, 2], [0, 2, 2]]
    save(tmp_path, frame).rename(tmp_path / "CollectedData.csv")
    frame.to_csv(tmp_path / "CollectedData_test.csv")
    (tmp_path / "config.yaml").write_text("data:\n  csv_file: CollectedData.csv\n")
    frame.iloc[1, 3:5] = frame.iloc[2, :2] = np.nan
    assert_points(read_labels(tmp_path), frame.drop(columns="visible", level=2))


def test_the_first_labelled_row_of_an_image_counts(tmp_path):
    frame = table()
    labels = read_labels(save(tmp_path, pd.concat([frame[:1] * np.nan, frame, frame[1:2] + 1])))
    assert_points(labels, frame)
    assert noted(labels, "Later rows", "img1.png")


@pytest.mark.parametrize(("identity", "names"), [(True, ["m1", "m2"]), (False, [None, None])])
def test_individuals_are_identities_and_the_header_is_the_projects(tmp_path, identity, names):
    frame = table(individuals=["m1", "m2", "gone"])
    save(tmp_path, frame.join(table(parts=["corner"], individuals=["single"])))
    configure(
        tmp_path,
        multianimalproject=True,
        identity=identity,
        individuals=["m2", "m1"],
        bodyparts="MULTI!",
        multianimalbodyparts=[*PARTS, "tail"],
        uniquebodyparts=["corner"],
    )
    labels = read_labels(tmp_path)
    assert_points(labels, frame.iloc[:, :12])
    assert [animal.individual for animal in labels.animals] == names * 3
    assert noted(labels, "no animal", "corner") and noted(labels, "Individuals", "gone")
    header = ProjectHeader("Ada", ("m2", "m1", "gone"), (*PARTS, "tail"), ("corner",))
    assert ProjectHeader.from_dict(labels.project) == header
    assert read_project_header(tmp_path / "config.yaml") == header


@pytest.mark.parametrize("orientation", [3, 6])
def test_the_orientation_tag_is_ignored(tmp_path, orientation):
    frame = table(parts=["nose"])[:1] * 0 + [70, 10]
    path = save(tmp_path, frame)
    image, exif = Image.new("L", SIZE), Image.Exif()
    image.putpixel((70, 10), 255)
    exif[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / frame.index[0], exif=exif)
    (animal,) = read_labels(path).animals
    assert animal.picture.read()[10, 70, 0] == 255 and animal.keypoints.tolist() == [[70, 10]]


def save_fixed(frame, path):
    """pandas' default HDF5 layout, which it can write only with PyTables."""
    with h5py.File(path, "w") as file:
        group = file.create_group("df_with_missing")
        group.attrs.update(pandas_type=b"frame", nblocks=1)
        group["block0_values"] = frame.to_numpy()
        index = three_columns(frame).index
        for key, axis in {
            "axis0": frame.columns,
            "block0_items": frame.columns,
            "axis1": index,
        }.items():
            group.attrs[f"{key}_nlevels"] = axis.nlevels
            for n, (level, codes) in enumerate(zip(axis.levels, axis.codes, strict=True)):
                group[f"{key}_level{n}"] = np.array([name.encode() for name in level])
                group[f"{key}_level{n}"].attrs["name"] = np.bytes_(level.name or "N.")
                group[f"{key}_label{n}"] = codes


def save_as_table(frame, path, info=None):
    """The layout of ``format="table"``, whose header is pickled."""
    rows = [(name.encode(), row) for name, row in zip(frame.index, frame.to_numpy(), strict=True)]
    with h5py.File(path, "w") as file:
        group = file.create_group("df_with_missing")
        columns = [("index", "S40"), ("values_block_0", float, frame.shape[1])]
        group["table"] = np.array(rows, columns)
        group["table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps([*frame.columns], 0))
        group.attrs["pandas_type"] = b"frame_table"
        group.attrs["values_cols"] = np.bytes_(pickle.dumps(["values_block_0"], 0))
        group.attrs["info"] = np.bytes_(
            pickle.dumps(info or {1: {"names": [*frame.columns.names]}}, 0)
        )


@pytest.mark.parametrize("write", [save_fixed, save_as_table])
def test_the_h5_is_read_where_there_is_no_csv(tmp_path, write):
    frame = table(parts=["nosé", "tail"], individuals=["m1", "m2"])
    path = save(configure(tmp_path), frame)
    write(frame, path.with_suffix(".h5"))
    assert read_labels(tmp_path).notes == ()
    (frame + 1).to_csv(path)
    assert noted(read_labels(tmp_path), "differ from their .h5")
    path.unlink()
    assert_points(read_labels(tmp_path), frame)


def test_nothing_in_an_h5_is_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    path = save(configure(tmp_path), table())
    path.unlink()
    save_as_table(table(), path.with_suffix(".h5"), MakesAFile())
    with pytest.raises(UserError, match=r"Ada\.h5: this is not a readable table"):
        read_labels(tmp_path)
    assert not (tmp_path / "made").exists()
