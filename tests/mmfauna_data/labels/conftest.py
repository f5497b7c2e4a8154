"""One small data set, written in each format without our own writers."""

import json

import numpy as np
import pytest
import sleap_io
from PIL import Image

NAMES = ["nose", "left_ear", "right_ear"]
WIDTH, HEIGHT = 80, 40
#: By picture, each animal's points. NaN is unlabelled.
POINTS = {
    "a.png": [[[10.5, 20], [30, 10], [np.nan, np.nan]], [[50, 5], [70, 12.25], [60, 30]]],
    "b.png": [[[8, 8], [40, 16], [24, 32]]],
}


class DataSet:
    names = NAMES
    points = np.array([animal for animals in POINTS.values() for animal in animals])

    def __init__(self, root):
        self.root = root

    def images(self, folder):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for seed, name in enumerate(POINTS):
            pixels = np.random.default_rng(seed).integers(0, 256, (4, 8, 3), np.uint8)
            Image.fromarray(pixels).resize((WIDTH, HEIGHT)).save(self.root / folder / name)
        return [self.root / folder / name for name in POINTS]

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")
        return self.root / name

    def coco(self, change=lambda content: None):
        self.images("images")
        content = {
            "images": [
                {"id": i, "file_name": name, "width": WIDTH, "height": HEIGHT}
                for i, name in enumerate(POINTS, 1)
            ],
            "annotations": [
                {
                    "id": i,
                    "image_id": image,
                    "category_id": 1,
                    "bbox": [*(low := np.nanmin(points, 0) - 2), *(np.nanmax(points, 0) + 2 - low)],
                    "area": 1,
                    "iscrowd": 0,
                    "num_keypoints": 3,
                    "keypoints": [
                        v for x, y in points.tolist() for v in ((x, y, 2) if x == x else (0, 0, 0))
                    ],
                }
                for i, (image, points) in enumerate(zip((1, 1, 2), self.points, strict=True), 1)
            ],
            "categories": [{"id": 1, "name": "cat", "keypoints": NAMES, "skeleton": [[1, 3]]}],
        }
        content = json.loads(json.dumps(content))
        change(content)
        return self.write("labels.json", json.dumps(content, ensure_ascii=False))

    def deeplabcut(self, index=("labeled-data/v1/{}",), separator=",", decimal="."):
        self.images("labeled-data/v1")
        self.write("config.yaml", "scorer: Ada\nskeleton:\n- [nose, right_ear]\n- [bodypart1, x]\n")
        pad = [""] * (len(index) - 1)
        rows = [
            ["scorer", *pad, *["Ada"] * 12],
            ["individuals", *pad, *["m1"] * 6, *["m2"] * 6],
            ["bodyparts", *pad, *np.repeat(NAMES * 2, 2)],
            ["coords", *pad, *"xy" * 6],
        ]
        for name, animals in POINTS.items():
            cells = [str(v).replace("nan", "").replace(".", decimal) for v in np.ravel(animals)]
            rows.append([*(part.format(name) for part in index), *(cells + [""] * 6)[:12]])
        text = "".join(separator.join(row) + "\n" for row in rows)
        return self.write("labeled-data/v1/CollectedData_Ada.csv", text)

    def yolo(self):
        self.images("images/train")
        for name, animals in POINTS.items():
            lines = []
            for shares in np.divide(animals, (WIDTH, HEIGHT)):
                low, high = np.nanmin(shares, 0), np.nanmax(shares, 0)
                triples = np.nan_to_num(np.column_stack([shares, 2 + 0 * shares[:, 0]]))
                numbers = [0, *(low + high) / 2, *(high - low), *triples.ravel()]
                lines.append(" ".join(map(str, numbers)) + "\n")
            self.write(f"labels/train/{name[0]}.txt", "".join(lines))
        return self.write(
            "data.yaml",
            "train: images/train\nkpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\n"
            f"names:\n  0: cat\nkpt_names:\n  0: [{', '.join(NAMES)}]\n",
        )

    def sleap(self, embed=False):
        skeleton = sleap_io.Skeleton(list(NAMES), [("nose", "right_ear")])
        video = sleap_io.Video.from_filename([str(path) for path in self.images("images")])
        frames = [
            sleap_io.LabeledFrame(
                video,
                i,
                [sleap_io.Instance.from_numpy(np.array(a, float), skeleton) for a in found],
            )
            for i, found in enumerate(POINTS.values())
        ]
        frames[1].instances.append(sleap_io.PredictedInstance.from_numpy(np.ones((3, 2)), skeleton))
        path = self.root / "labels.slp"
        sleap_io.save_slp(sleap_io.Labels(frames), str(path), embed=embed, verbose=False)
        return path

    def assert_read(self, labels):
        assert list(labels.skeleton.keypoints) == NAMES
        assert labels.skeleton.flip_pairs == (("left_ear", "right_ear"),)
        read = [np.where(a.labelled[:, None], a.keypoints, np.nan) for a in labels.animals]
        np.testing.assert_allclose(read, self.points, atol=1e-4)
        assert [labels.pictures.index(a.picture) for a in labels.animals] == [0, 0, 1]
        assert {picture.read().shape for picture in labels.pictures} == {(HEIGHT, WIDTH, 3)}


@pytest.fixture
def data(tmp_path):
    return DataSet(tmp_path)
