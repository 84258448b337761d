"""The billet paper's measures of a dehazed field against a mist-free one."""

from dataclasses import dataclass

import numpy as np

from inference.billet.grid import Image, Mask


@dataclass(frozen=True)
class Errors:
    compute_rmse_k: float
    """Eq. 24."""
    mtd_k: float
    """Eq. 25: the largest difference."""
    atd_k: float
    """Eq. 26: the mean difference."""
    rte_percent: float
    """Eq. 27, averaged."""


def compute_errors(measured_k: Image, true_k: Image) -> Errors:
    """Over a row, a region or a time series of one spot. Unknown values are left out."""
    known = np.isfinite(measured_k) & np.isfinite(true_k)
    if not known.any():
        raise ValueError("no value is known in both")
    differences = np.abs(measured_k[known].astype(np.float64) - true_k[known])
    return Errors(
        compute_rmse_k=float(np.sqrt(np.mean(differences**2))),
        mtd_k=float(differences.max()),
        atd_k=float(differences.mean()),
        rte_percent=float(100 * np.mean(differences / true_k[known])),
    )


def compute_row_correlation(transmittance: Image, error_k: Image) -> float:
    """Eq. 23: the least correlation, over rows, of distortion (Eq. 21) and absolute error.

    Eq. 22's normalisation changes no correlation. Unknown pixels and even rows are left out.
    """
    correlations = []
    for distortion, error in zip(1 - transmittance, np.abs(error_k), strict=True):
        known = np.isfinite(distortion) & np.isfinite(error)
        if known.sum() > 2 and np.ptp(distortion[known]) > 0 and np.ptp(error[known]) > 0:
            correlations.append(float(np.corrcoef(distortion[known], error[known])[0, 1]))
    return min(correlations, default=float("nan"))


def find_largest_rectangle(mask: Mask) -> tuple[slice, slice]:
    """The paper's region: the largest rectangle that lies wholly within `mask`."""
    best_area, best = 0, (slice(0, 0), slice(0, 0))
    heights = np.zeros(mask.shape[1], np.intp)
    for row, line in enumerate(mask):
        heights = (heights + 1) * line
        stack: list[tuple[int, int]] = []
        for column, height in enumerate([*heights.tolist(), 0]):
            start = column
            while stack and stack[-1][1] >= height:
                start, stack_height = stack.pop()
                if (area := stack_height * (column - start)) > best_area:
                    best_area, best = (
                        area,
                        (slice(row + 1 - stack_height, row + 1), slice(start, column)),
                    )
            stack.append((start, height))
    return best
