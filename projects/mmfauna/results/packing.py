"""The poses of many frames as bytes, exactly and without pickles.

The bytes are one line of JSON with all that is not an array, then the arrays as float32.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmfauna.results.model import Pose


def pack_poses(frames: Sequence[Sequence[Pose]]) -> bytes:
    """Encode each frame's poses."""
    arrays = [np.empty(0, np.float32)]
    records = []
    for poses in frames:
        records.append([_record(pose) for pose in poses])
        for pose in poses:
            arrays += [pose.box, pose.keypoints.ravel(), pose.scores]
            if pose.appearance is not None:
                arrays.append(pose.appearance)
    header = json.dumps(records, separators=(",", ":"), default=np.generic.item)
    return header.encode() + b"\n" + np.concatenate(arrays).astype("<f4").tobytes()


def unpack_poses(content: bytes) -> list[list[Pose]]:
    """Decode what `pack_poses` gave."""
    header, _, data = content.partition(b"\n")
    values = np.frombuffer(data, "<f4").astype(np.float32)
    taken = 0

    def take(count: int) -> Any:
        nonlocal taken
        taken += count
        return values[taken - count : taken]

    def pose(keypoints: int, appearance: int | None, fields: dict[str, Any]) -> Pose:
        return Pose(
            box=take(4),
            keypoints=take(2 * keypoints).reshape(-1, 2),
            scores=take(keypoints),
            appearance=None if appearance is None else take(appearance),
            **fields,
        )

    return [[pose(*record) for record in records] for records in json.loads(header)]


def _record(pose: Pose) -> tuple[int, int | None, dict[str, Any]]:
    """The number of keypoints, the length of the appearance, and the fields that are no arrays."""
    fields = dict(vars(pose))
    del fields["box"], fields["keypoints"], fields["scores"], fields["appearance"]
    return len(pose.scores), None if pose.appearance is None else len(pose.appearance), fields
