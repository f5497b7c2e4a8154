"""From margins to the probability that a detection is right."""

import numpy as np
from scipy.optimize import minimize

_PRIOR_MEAN = np.array([6.0, 0.0])
"""The slope and offset that a class is expected to have, and keeps if it has few detections."""
_PRIOR_PRECISION = 0.5
_LEAST_SLOPE = 0.5


def fit_calibration(margins: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """Give ``(a, b)`` of the probability ``sigmoid(a * margin + b)``, by logistic regression.

    A Gaussian prior keeps it finite where the margins separate right from wrong perfectly.
    """
    signs, margins = np.where(correct, 1.0, -1.0), np.asarray(margins, float)

    def loss(line: np.ndarray) -> float:
        log_loss = np.logaddexp(0, -signs * (line[0] * margins + line[1])).sum()
        return log_loss + _PRIOR_PRECISION * np.square(line - _PRIOR_MEAN).sum() / 2

    slope, offset = minimize(loss, _PRIOR_MEAN, bounds=[(_LEAST_SLOPE, None), (None, None)]).x
    return float(slope), float(offset)
