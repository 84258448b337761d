"""The scikit-learn models that the soft sensor is measured against, tuned forward in time."""

import numpy as np
from scipy.signal import lfilter
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

KERNEL_ROWS, KERNEL_TUNING_ROWS = 3000, 900
"""Kernel ridge's time is cubic, so it uses at most this many evenly spaced rows."""
BIAS_GAINS = (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1)


def create_search(model, **grid):
    scaled = Pipeline([("scale", StandardScaler()), ("model", model)])
    return GridSearchCV(
        TransformedTargetRegressor(scaled, transformer=StandardScaler()),
        {f"regressor__model__{name}": values for name, values in grid.items()},
        scoring="neg_mean_squared_error",
        cv=TimeSeriesSplit(4),
    )


def create_kernel_ridge_search(input_count):
    gammas = [each / input_count for each in (0.02, 0.15, 1, 4)]
    return create_search(KernelRidge(kernel="rbf"), alpha=[0.003, 0.1, 1, 10], gamma=gammas)


def fit_peers(values, targets):
    """Ridge, kernel ridge, and boosted trees of two sizes."""
    tuning_rows, kernel_rows = (
        np.unique(np.arange(count) * len(targets) // count)
        for count in (KERNEL_TUNING_ROWS, KERNEL_ROWS)
    )
    search = create_kernel_ridge_search(values.shape[1]).fit(
        values[tuning_rows], targets[tuning_rows]
    )
    peers = [
        create_search(Ridge(), alpha=[10.0**power for power in range(-3, 5)]),
        HistGradientBoostingRegressor(early_stopping=False, random_state=0),
        HistGradientBoostingRegressor(early_stopping=False, max_depth=3, max_iter=60),
    ]
    kernel_ridge = search.best_estimator_.fit(values[kernel_rows], targets[kernel_rows])
    return [*(peer.fit(values, targets) for peer in peers), kernel_ridge]


def compute_best_corrected_rmse(predictions, targets, reference_rows, delay_rows):
    """Of each peer and of the last reference, with an exponential bias update, in hindsight."""
    counts = np.searchsorted(reference_rows + delay_rows, np.arange(len(targets)), "right")
    candidates = [np.append(predictions[0][0], targets[reference_rows])[counts]]
    for prediction in (*predictions, np.full(len(targets), predictions[0][:5].mean())):
        for gain in BIAS_GAINS:
            biases = lfilter([gain], [1, gain - 1], (targets - prediction)[reference_rows])
            candidates.append(prediction + np.append(0, biases)[counts])
    return min(compute_rmse(each, targets) for each in candidates)


def compute_rmse(predicted, measured):
    return float(((predicted - measured) ** 2).mean() ** 0.5)
