"""One small data set, written in each format without our own writers."""

import json
from xml.sax.saxutils import escape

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

    def drawn(self, name):
        """Each animal of a picture: a number from 1, its box, and its placed points by name."""
        for number, points in enumerate(POINTS[name], 1):
            box = [*(np.nanmin(points, 0) - 2).tolist(), *(np.nanmax(points, 0) + 2).tolist()]
            yield number, box, {n: p for n, p in zip(NAMES, points, strict=True) if p[0] == p[0]}

    def labelme(self, grouped=True):
        for image in self.images("frames"):
            shapes = []
            for number, box, points in self.drawn(image.name):
                drawn = [("cat", "rectangle", [box[2:], box[:2]])]
                drawn += [(name, "point", [xy]) for name, xy in points.items()]
                group = number if grouped else None
                shapes += [
                    {"label": label, "points": corners, "group_id": group, "shape_type": kind}
                    for label, kind, corners in drawn
                ]
            content = {"shapes": shapes, "imagePath": image.name, "imageData": None}
            content |= {"imageHeight": HEIGHT, "imageWidth": WIDTH}
            self.write(f"frames/{image.stem}.json", json.dumps(content))
        return self.root / "frames"

    def label_studio(self, grouped=True):
        tasks, percent = [], np.array([100 / WIDTH, 100 / HEIGHT])
        size = {"original_width": WIDTH, "original_height": HEIGHT}
        for image in self.images("images"):
            results = []
            for number, box, points in self.drawn(image.name):
                (x, y), (right, bottom) = percent * box[:2], percent * box[2:]
                value = {"x": x, "y": y, "width": right - x, "height": bottom - y}
                value["rectanglelabels"] = ["cat"]
                results.append({"id": f"r{number}", "value": value} | size)
                for name, xy in points.items():
                    x, y = percent * xy
                    value = {"x": x, "y": y, "width": 0.5, "keypointlabels": [name]}
                    parent = {"parentID": f"r{number}"} if grouped else {}
                    results.append({"id": f"{name}{number}", "value": value} | size | parent)
            annotation = {"created_at": "2024-01-01T00:00:00Z", "result": results}
            address = f"/data/upload/3/0a1b2c3d-{image.name}"
            tasks.append({"annotations": [annotation], "data": {"img": address}})
        return self.write("project-3.json", json.dumps(tasks))

    def cvat(self, grouped=True):
        svg = '<line data-node-from="1" data-node-to="3"/>' + "".join(
            f'<circle data-node-id="{i}" data-label-name="{n}"/>' for i, n in enumerate(NAMES, 1)
        )
        lines = [
            f"<meta><job><labels><label><svg>{escape(svg)}</svg></label></labels></job></meta>"
        ]
        for image in self.images("images"):
            lines.append(f'<image name="{image.name}" width="{WIDTH}" height="{HEIGHT}">')
            for number, box, points in self.drawn(image.name):
                group = f'group_id="{number}"' if grouped else ""
                edges = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*map(float, box))
                lines.append(
                    f'<box label="cat_box" {edges} {group}/><skeleton label="cat" {group}>'
                )
                for name in NAMES:
                    (x, y), hidden = points.get(name, (33, 33)), int(name not in points)
                    lines.append(f'<points label="{name}" outside="{hidden}" points="{x},{y}"/>')
                lines.append("</skeleton>")
            lines.append("</image>")
        return self.write("annotations.xml", "\n".join(["<annotations>", *lines, "</annotations>"]))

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
