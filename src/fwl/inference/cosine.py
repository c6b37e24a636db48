"""The equal-weighted cosine estimator of a long-run variance, for errors that overlap in time.

It averages the squares of a series' first few cosine transforms. They are close to independent, so the statistic is
Student's t with as many degrees of freedom (Lazarus, Lewis, Stock and Watson 2018).
"""

from __future__ import annotations

import numpy as np


def cosine_terms(periods: int, horizon: int) -> int:
    """min(0.4 T^(2/3), T / 2h), rounded down: only cycles of four horizons or longer. 0 if there is none."""
    return min(int(0.4 * periods ** (2 / 3) + 1e-9), periods // (2 * horizon))


def cosine_variance(scores: np.ndarray, terms: int) -> float:
    """The variance of the sum of a series, which is given in time order."""
    count = len(scores)
    # The cosine transform is the Fourier transform of the padded series, shifted by half a step.
    waves = np.fft.rfft(scores, 2 * count)[1 : terms + 1] * np.exp(-0.5j * np.pi * np.arange(1, terms + 1) / count)
    return float(2 * np.mean(waves.real**2))
