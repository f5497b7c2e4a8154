"""The label readers as MMDetection datasets, and the transform that loads their images."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmcv.transforms import BaseTransform
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS, TRANSFORMS

from glvm_det.datasets.coco import read_coco_boxes
from glvm_det.datasets.labelled import LabelledImage, class_names
from glvm_det.datasets.pets import read_pet_heads
from glvm_det.datasets.voc import read_voc_split
from mmfauna_data.images import read_image

_META = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances", "labelled")
_PIPELINE = (
    {"type": "mmdet.LoadRGBImage"},
    {"type": "mmdet.LoadAnnotations", "with_bbox": True},
    {"type": "mmdet.PackDetInputs", "meta_keys": _META},
)


class BoxDataset(BaseDetDataset):
    """A dataset whose `metainfo["classes"]`, by default all in the file, become its instances.

    Each item also carries its `LabelledImage` as `labelled`, with the objects of every class.
    The default pipeline gives RGB images at their own size, as the detectors take them.
    """

    def __init__(self, *, pipeline: Sequence[dict[str, Any]] = _PIPELINE, **dataset: Any) -> None:
        super().__init__(pipeline=list(pipeline), **dataset)

    def read(self) -> list[LabelledImage]:
        """Read the label files."""
        raise NotImplementedError

    @cached_property
    def images(self) -> list[LabelledImage]:
        """The dataset's images, in order."""
        return [self.get_data_info(index)["labelled"] for index in range(len(self))]

    def load_data_list(self) -> list[dict[str, Any]]:
        """Describe each image in MMDetection's terms."""
        images = self.read()
        classes = tuple(self._metainfo.get("classes") or class_names(images))
        self._metainfo["classes"] = classes
        return [
            {
                "img_id": index,
                "img_path": str(image.path),
                "labelled": image,
                "instances": [
                    {"bbox": box.tolist(), "bbox_label": classes.index(name), "ignore_flag": hard}
                    for box, name, hard in zip(
                        image.boxes, image.names, image.difficult.tolist(), strict=True
                    )
                    if name in classes
                ],
            }
            for index, image in enumerate(images)
        ]


class BoxList(BoxDataset):
    """Images whose labels are already read."""

    def __init__(self, images: Sequence[LabelledImage], **dataset: Any) -> None:
        self._images = list(images)
        super().__init__(serialize_data=False, **dataset)

    def read(self) -> list[LabelledImage]:
        """Give the images."""
        return self._images


@DATASETS.register_module()
class VOCBoxes(BoxDataset):
    """PASCAL VOC. `ann_file` is a split file."""

    def read(self) -> list[LabelledImage]:
        """Read the split file and its XML files."""
        return read_voc_split(self.ann_file)


@DATASETS.register_module()
class CocoBoxes(BoxDataset):
    """A COCO file. `data_prefix=dict(img=...)` names the image folder, if it is an unusual one."""

    def read(self) -> list[LabelledImage]:
        """Read the COCO file."""
        return read_coco_boxes(self.ann_file, self.data_prefix.get("img"))


@DATASETS.register_module()
class PetHeads(BoxDataset):
    """Oxford-IIIT Pet head boxes by breed, in a seeded `train` or `test` split."""

    def __init__(self, *, split: str, seed: int = 0, **dataset: Any) -> None:
        self.split = split
        self.seed = seed
        super().__init__(**dataset)

    def read(self) -> list[LabelledImage]:
        """Read this split's XML files."""
        return read_pet_heads(self.data_root, self.split, self.seed)


@TRANSFORMS.register_module()
class LoadRGBImage(BaseTransform):
    """Load an item's picture, or else `img_path`, as upright 8-bit RGB, whatever its depth."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Add `img` and its shapes."""
        labelled = results.get("labelled")
        image = labelled.picture.read() if labelled else read_image(results["img_path"])
        shape = image.shape[:2]
        results.update(img=image, img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0))
        return results
