"""The latent Hough transform with negative votes (the paper's equations 21 to 24).

``HoughVotes`` turns a map of local descriptors into φ(x, h): the vote of every training example
for every hypothesis. ``LatentHough`` is the score that weighs those votes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from sklearn.cluster import KMeans

from glvm_det.glvm.tree import Leaf, Max, Node, Sum


class HoughVotes:
    """An implicit shape model, with the votes of each training example kept apart.

    Descriptors are quantised to visual words. A word in a new map votes, on behalf of each example
    that has it, for the position at which the example would put that word there. A word has one
    vote in all, shared among its occurrences in the examples.

    Args:
        examples: ``(voters, rows, columns, features)`` descriptors of aligned windows.
        words: The size of the codebook.
        spread: The standard deviation of a vote, in cells.
        seed: Seeds the codebook.
    """

    def __init__(
        self, examples: np.ndarray, words: int = 200, spread: float = 1.0, seed: int = 0
    ) -> None:
        descriptors = examples.reshape(-1, examples.shape[-1])
        self.codebook = KMeans(words, n_init=1, max_iter=20, random_state=seed).fit(descriptors)
        seen = np.eye(words, dtype=np.float32)[self.codebook.labels_.reshape(examples.shape[:3])]
        shares = seen / seen.sum(axis=(0, 1, 2)).clip(1)
        # (rows, columns, words, voters): what a word at a place in the window gets from each voter
        self._votes = gaussian_filter(
            np.moveaxis(shares, 0, -1), spread, mode="constant", axes=(0, 1)
        )

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """Give the ``(rows, columns, voters)`` votes for each window of a larger map.

        Their sum over positive voters is equation 21. Less that over negative ones, it is 23.
        """
        flat = descriptors.reshape(-1, descriptors.shape[-1])
        words = self.codebook.predict(flat).reshape(descriptors.shape[:2])
        rows, columns = np.indices(self._votes.shape[:2])
        return self._votes[rows, columns, sliding_window_view(words, rows.shape)].sum(axis=(2, 3))


@dataclass(frozen=True)
class LatentHough:
    """Equation 24 at the best hypothesis, on a bag of shape ``(..., voters)``.

    A group is a weight for each voter, so that examples which agree can vote together. The weights
    are the groups one after another, positive ones first.

    Attributes:
        positive: The groups of which the best adds to the score.
        negative: The groups of which the best is subtracted. With 0 this is equation 22.
    """

    positive: int = 2
    negative: int = 2

    def __call__(self, shape: tuple[int, ...]) -> Node:
        voters = shape[-1]

        def hypothesis(start: int) -> Node:
            count = self.positive + self.negative
            groups = [Leaf(group * voters, start, voters) for group in range(count)]
            best = Max(groups[: self.positive])
            return Sum([best, -Max(groups[self.positive :])]) if self.negative else best

        return Max(hypothesis(start) for start in range(0, int(np.prod(shape)), voters))
