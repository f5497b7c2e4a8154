import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
from mmdet.datasets import VOCDataset
from mmdet.registry import DATASETS

import glvm_det.datasets.registered  # noqa: F401
from mmfauna_data.images import read_image
from mmfauna_runtime.running import load_config


def build(name):
    return DATASETS.build(load_config(f"configs/_base_/datasets/{name}.py").val_dataloader.dataset)


def test_voc_agrees_with_mmdetection(data_root):
    ours = build("voc")
    theirs = VOCDataset(
        data_root=str(data_root / "VOCdevkit"),
        data_prefix={"sub_data_root": "VOC2007"},
        ann_file="VOC2007/ImageSets/Main/val.txt",
        metainfo={"classes": ours.metainfo["classes"]},
    )
    assert len(ours) == len(theirs)
    for index in range(len(ours)):
        expected = theirs.get_data_info(index)["instances"]
        for instance in expected:  # MMDetection keeps the last pixel's index, not its far edge
            instance["bbox"] = np.add(instance["bbox"], [0, 0, 1, 1]).tolist()
        assert ours.get_data_info(index)["instances"] == expected


@pytest.mark.parametrize("name", ["voc", "pet_heads"])
def test_an_item_is_rgb_with_its_labels(data_root, name):
    dataset = build(name)
    item, image = dataset[0], dataset.images[0]
    assert np.array_equal(item["inputs"].permute(1, 2, 0), read_image(image.path))
    assert item["data_samples"].labelled.names == image.names
    wanted = image.is_of(*dataset.metainfo["classes"]) & ~image.difficult
    assert np.array_equal(item["data_samples"].gt_instances.bboxes.tensor, image.boxes[wanted])
