"""The published skeletons whose anatomy is known, declared as data."""

from collections.abc import Sequence

from mmfauna_data.labels.names import spelling

_LEGS = ("left_front", "right_front", "left_back", "right_back")
_JOINTS = ("elbow", "knee", "paw")

#: The paper's 17: Animal-Pose's 20 less throat, withers and tail base.
PAPER_KEYPOINTS = (
    *("left_eye", "right_eye", "nose", "left_ear", "right_ear"),
    *(f"{leg}_{joint}" for joint in _JOINTS for leg in _LEGS),
)

#: Elbow, knee and paw of each leg, in Animal-Pose's terms.
LIMBS = tuple((f"{leg}_elbow", f"{leg}_knee", f"{leg}_paw") for leg in _LEGS)

# Each known skeleton: its own names, and what Animal-Pose calls the same points.
_ANIMAL_POSE = {name: name for name in PAPER_KEYPOINTS}
_MMPOSE_ANIMAL_POSE = {
    f"{name}_base" if name.endswith("_ear") else name: name for name in PAPER_KEYPOINTS
}
_AP10K = {
    "left_eye": "left_eye",
    "right_eye": "right_eye",
    "nose": "nose",
    "root_of_tail": "tailbase",
    "left_shoulder": "left_front_elbow",
    "left_elbow": "left_front_knee",
    "left_front_paw": "left_front_paw",
    "right_shoulder": "right_front_elbow",
    "right_elbow": "right_front_knee",
    "right_front_paw": "right_front_paw",
    "left_hip": "left_back_elbow",
    "left_knee": "left_back_knee",
    "left_back_paw": "left_back_paw",
    "right_hip": "right_back_elbow",
    "right_knee": "right_back_knee",
    "right_back_paw": "right_back_paw",
}


def animal_pose_terms(names: Sequence[str]) -> dict[str, str] | None:
    """Give Animal-Pose's term for each name, or None if no known skeleton is among `names`.

    Names beyond the known skeleton stand for themselves.
    """
    spelled = {spelling(name): name for name in names}
    for known in (_ANIMAL_POSE, _MMPOSE_ANIMAL_POSE, _AP10K):
        if all(spelling(name) in spelled for name in known):
            terms = {spelled[spelling(name)]: term for name, term in known.items()}
            return {name: terms.get(name, name) for name in names}
    return None


def known_limbs(names: Sequence[str]) -> tuple[tuple[str, str, str], ...]:
    """Return the limbs of a known skeleton in its own names, and none for any other."""
    terms = animal_pose_terms(names)
    if terms is None:
        return ()
    own = {term: name for name, term in terms.items()}
    return tuple((own[elbow], own[knee], own[paw]) for elbow, knee, paw in LIMBS)
