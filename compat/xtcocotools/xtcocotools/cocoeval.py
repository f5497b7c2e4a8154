"""Keypoint AP for any skeleton."""

import copy
from typing import Any

import numpy as np
from pycocotools import cocoeval

#: The share of its box that xtcocotools takes a subject to cover, where there are no masks.
_BOX_SHARE = 0.53


class COCOeval(cocoeval.COCOeval):
    """pycocotools' evaluation with xtcocotools' arguments, but not its CrowdPose or WholeBody."""

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: Any = "keypoints",
        sigmas: Any = None,
        use_area: bool = True,
    ) -> None:
        if not use_area:
            cocoGt = copy.deepcopy(cocoGt)
            for annotation in cocoGt.anns.values():
                annotation["area"] = _BOX_SHARE * annotation["bbox"][2] * annotation["bbox"][3]
        super().__init__(cocoGt, cocoDt, iouType)
        if sigmas is not None:
            self.params.kpt_oks_sigmas = np.asarray(sigmas)
