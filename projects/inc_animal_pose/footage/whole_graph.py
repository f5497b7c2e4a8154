"""All of `FootagePredictor.find` as one module, for use where there is only ONNX Runtime.

A graph has no branches or complex numbers. So every proposal is tried four ways and cut again, the
results are chosen by the predictor's rules, and a point is a pair of coordinates on the last axis.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample, max_pool2d

from inc_animal_pose.footage import predictor as rules
from inc_animal_pose.footage.estimator import FootageEstimator
from inc_animal_pose.footage.found import SAME_ANIMAL, SAME_BODY
from inc_animal_pose.footage.geometry import Similarity, Size, halvings, to_xy
from inc_animal_pose.footage.graphs import LocatorGraph, PoseGraph
from inc_animal_pose.footage.layout import PLACE_STEPS, STRIDE, Camera

_RGB_TO_GREY = (0.299, 0.587, 0.114)
#: Forwards, backwards, and both ways across.
_TURNS = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
_TINY = 1e-9

#: The (N, K, 2) points, (N, K) scores and (N,) fit of N crops.
Poses = tuple[Tensor, Tensor, Tensor]


class WholeGraph(nn.Module):
    """Finds and poses up to `animals` animals in one frame from `camera`."""

    def __init__(self, estimator: FootageEstimator, camera: Camera, animals: int) -> None:
        super().__init__()
        assert estimator.layout is not None
        self.layout, self.animals = estimator.layout, animals
        self.size, self.length = (camera.width, camera.height), camera.animal_length
        self.locator = LocatorGraph(estimator.locator)
        self.pose_network = PoseGraph(estimator.backbone, estimator.head, self.layout)
        self.template = torch.from_numpy(to_xy(self.layout.template.points))
        self.weights = torch.from_numpy(self.layout.template.weights).float()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From uint8 RGB (H, W, 3) to (N, K, 2) pixels, their scores, and the animals' scores.

        Rows are best first. One that holds no animal, or repeats a better row, scores near zero.
        """
        planes = image.permute(2, 0, 1).float()[None]
        if not self.layout.colour:
            planes = (planes * torch.tensor(_RGB_TO_GREY).view(3, 1, 1)).sum(1, True).round()
        if self.layout.locator_length is None:
            transform = self.layout.frame_to_crop(self.size)
            points, scores, fit = self._pose(planes, *_inverse(transform), abs(transform.factor))
            return points, scores, fit.sqrt()

        centres, headings, heat = self._propose(planes)
        ways = _times(_TURNS[:, None], headings)
        tries = self._pose_animals(planes, centres.repeat(4, 1), ways.flatten(0, 1))
        fits = tries[2].view(4, -1)
        in_doubt = fits[0] < rules.SURE
        is_poor = torch.maximum(fits[0], fits[1] * in_doubt) < rules.POOR_FIT * heat
        best = torch.stack([fits[0], fits[1] * in_doubt, *(fits[2:] * is_poor)]).argmax(0)
        rows = best * self.animals + torch.arange(self.animals)
        poses, headings = tuple(x[rows] for x in tries), ways.flatten(0, 1)[rows]

        fitted_centres, fitted_headings = self._place(poses[0], poses[1])
        shifted = (fitted_centres - centres).norm(dim=1) >= rules.MOST_SHIFT * self.length
        crooked = shifted | ((fitted_headings - headings).norm(dim=1) >= rules.MOST_TURN)
        again = self._pose_animals(planes, fitted_centres, fitted_headings)
        recut = crooked & (again[2] >= poses[2])
        points, scores, fit = _where(recut, again, poses)
        centres = torch.where(recut[:, None], fitted_centres, centres)

        sureness = (fit * heat).sqrt()
        reach = SAME_ANIMAL * self.length
        same_points = ((points[:, None] - points).norm(dim=3) <= reach).float().mean(2) > 0.5
        same_centre = (centres[:, None] - centres).norm(dim=2) <= reach
        gaps = (points[:, None, :, None] - points[:, None]).norm(dim=4).amin(3)
        same_body = (gaps <= SAME_BODY * self.length).float().mean(2) > 0.5
        repeats = (same_points | same_centre | same_body) & (sureness[:, None] < sureness)
        sureness, order = (sureness * ~repeats.any(1)).topk(self.animals)
        return points[order], scores[order], sureness

    def _propose(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fields of the hottest `Proposal`s."""
        transform, size = self.layout.frame_to_locator(self.size, self.length)
        origin, step = _inverse(transform)
        (maps,) = self.locator(self._sample(planes, origin, step, abs(transform.factor), size))
        is_peak = (maps[:, :1] == max_pool2d(maps[:, :1], 3, 1, 1)) & (
            maps[:, :1] >= rules.LEAST_HEAT
        )
        heat, cells = (maps[:, :1] * is_peak).flatten().topk(self.animals)
        way, heading, doubled = maps[0, 1:].flatten(1).T[cells].chunk(3, dim=1)
        half_angle = torch.atan2(doubled[:, 1], doubled[:, 0]) / 2
        axis = torch.stack([half_angle.cos(), half_angle.sin()], dim=1)
        forwards = (heading * axis).sum(1)
        in_input = STRIDE * (
            _grid((size[0] // STRIDE, size[1] // STRIDE)).flatten(0, 1)[cells] + way
        )
        centres = origin + _times(step, in_input + (STRIDE - 1) / 2)
        return centres, torch.where(forwards[:, None] >= 0, axis, -axis), heat

    def _pose_animals(self, planes: Tensor, centres: Tensor, headings: Tensor) -> Poses:
        scale = self.layout.crop_length / self.length
        centres = _rounded(centres / self.length) * self.length
        steps = _rounded(headings) / scale
        return self._pose(
            planes, centres - _times(steps, _pair(self.layout.crop_origin)), steps, scale
        )

    def _pose(self, planes: Tensor, origins: Tensor, steps: Tensor, scale: float) -> Poses:
        crops = self._sample(planes, origins, steps, scale, self.layout.crop_size)
        points, scores, fit, *_ = self.pose_network(crops)
        return origins[:, None] + _times(steps[:, None], points), scores, fit

    def _sample(
        self, planes: Tensor, origins: Tensor, steps: Tensor, scale: float, size: Size
    ) -> Tensor:
        """As `ImagePyramid.warp`: N views, whose pixel z is at `origin + step * z` in the frame."""
        level = halvings(scale)
        for _ in range(level):
            planes = (avg_pool2d(planes, 2) + 0.5).floor()
        places = origins[:, None, None] + _times(steps[:, None, None], _grid(size))
        extent = torch.tensor([planes.shape[3], planes.shape[2]]) * 2**level
        grid = (2 * (places + 0.5) / extent - 1).flatten(0, 1)[None]
        views = grid_sample(planes - self.layout.background, grid, align_corners=False)
        return (
            views[0].unflatten(1, (-1, size[1])).transpose(0, 1) + self.layout.background
        ).round()

    def _place(self, points: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """As `Layout.place`."""
        weights = (self.weights * scores + _TINY)[..., None]
        weights = weights / weights.sum(1, keepdim=True)
        own_mean = (weights * self.template).sum(1, keepdim=True)
        conjugate = (self.template - own_mean) * torch.tensor([1.0, -1.0])
        headings = nn.functional.normalize((weights * _times(points, conjugate)).sum(1))
        return (weights * points).sum(1) - self.length * _times(headings, own_mean[:, 0]), headings


def _where(chosen: Tensor, first: tuple[Tensor, ...], second: tuple[Tensor, ...]) -> Poses:
    points = torch.where(chosen[:, None, None], first[0], second[0])
    scores = torch.where(chosen[:, None], first[1], second[1])
    return points, scores, torch.where(chosen, first[2], second[2])


def _inverse(transform: Similarity) -> tuple[Tensor, Tensor]:
    """The (1, 2) origin and step of the view that `transform` maps a frame to."""
    return _pair(complex(transform.undo(0))), _pair(1 / transform.factor)


def _rounded(points: Tensor) -> Tensor:
    return (points * PLACE_STEPS).round() / PLACE_STEPS


def _pair(point: complex) -> Tensor:
    return torch.tensor([[float(point.real), float(point.imag)]])


def _times(a: Tensor, b: Tensor) -> Tensor:
    """The complex product."""
    (ax, ay), (bx, by) = a.unbind(-1), b.unbind(-1)
    return torch.stack([ax * bx - ay * by, ax * by + ay * bx], dim=-1)


def _grid(size: Size) -> Tensor:
    """(H, W, 2) the coordinates of each pixel."""
    sides = (torch.arange(side, dtype=torch.float32) for side in size)
    return torch.stack(torch.meshgrid(*sides, indexing="xy"), dim=-1)
