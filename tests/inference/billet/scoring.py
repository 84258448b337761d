import cv2
import numpy as np


def process_all(monitor, samples):
    return [monitor.process(sample.frame) for sample in samples][-1]


def compute_rmse_k(field_k, sample):
    errors = (field_k - sample.temperature_k)[sample.bare & sample.misty]
    assert np.isfinite(errors).mean() > 0.9
    return np.sqrt(np.nanmean(errors**2))


def compute_rmse_series_k(monitor, samples):
    """The RMSE after processing each frame."""
    return np.array(
        [monitor.process(s.frame) and compute_rmse_k(monitor.field_k, s) for s in samples]
    )


def compute_true_extremes_k(sample):
    """The lowest and highest 5×5 px means of scale-free steel."""
    is_spot = cv2.erode(sample.bare.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=0) > 0
    spots_k = cv2.blur(np.nan_to_num(sample.temperature_k), (5, 5))[is_spot]
    return float(spots_k.min()), float(spots_k.max())
