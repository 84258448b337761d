import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydantic import ValidationError

from inference.billet.colour_map import apply_colour_map
from inference.billet.network import SHIPPED
from inference.billet.settings import BilletSettings
from inference.billet.thermometry import C2_NM_K, BlackbodyCurve, compute_band_weights
from tests.inference.billet import paper_measures as measures

PAPER_NM = np.array([856.0, 631.0, 538.0, 463.0])
PAPER_CONSTANTS = np.array([9.71e9, 5.64e9, 3.84e9, 1.87e9])
slopes = st.floats(-0.3, 0.3)


@given(st.floats(1193, 1453), st.sampled_from([None, 0, 1, 2]), st.tuples(slopes, slopes, slopes))
def test_equation_16_with_the_papers_constants(kelvin, degree, terms):
    known = 0 if degree is None else degree + 1
    emissivity = np.exp(np.polynomial.polynomial.polyval(PAPER_NM / 1000, [*terms[:known], 0]))
    counts = PAPER_CONSTANTS * emissivity / np.exp(C2_NM_K / (PAPER_NM * kelvin))
    apparent = [
        BlackbodyCurve(log_light=np.log(constant), terms=(0, -nm / C2_NM_K, 0)).compute_inverse_k(
            np.log(g)
        )
        for constant, nm, g in zip(PAPER_CONSTANTS, PAPER_NM, counts, strict=True)
    ]
    weights = compute_band_weights(PAPER_NM, [0.01, 0.02, 0.1, 1], degree)
    assert 1 / (weights @ apparent) == pytest.approx(kelvin, abs=0.01)


def test_each_unknown_term_of_emissivity_amplifies_noise():
    def compute_noise_k(bands, degree):
        nm = PAPER_NM[:bands]
        return (
            np.linalg.norm(compute_band_weights(nm, [0.01] * bands, degree) * nm)
            * 0.01
            * 1300**2
            / C2_NM_K
        )

    found = [
        compute_noise_k(1, None),
        compute_noise_k(2, 0),
        compute_noise_k(4, 1),
        compute_noise_k(4, 2),
    ]
    assert found[:2] == pytest.approx([1.0, 4.0], abs=0.05)
    assert found == sorted(found)
    with pytest.raises(ValueError, match="needs 3 bands"):
        compute_band_weights(PAPER_NM[:2], [1, 1], 1)


@given(st.floats(1000, 1600))
def test_a_curve_inverts(calibration, kelvin):
    curve = calibration.get_curve(0)
    assert 1 / curve.compute_inverse_k(curve.compute_log_light(np.array(kelvin))) == pytest.approx(
        kelvin
    )


def test_the_papers_measures():
    found = measures.compute_errors(np.array([1003, 996, np.nan]), np.array([1000.0, 1000, 1000]))
    assert found == measures.Errors(pytest.approx(12.5**0.5), 4, 3.5, pytest.approx(0.35))
    transmittance = np.array([[0.9, 0.8, 0.7], [0.9, 0.8, 0.7], [1, 1, 1]])
    error_k = np.array([[-1.0, -2, -3], [-1, -3, -2], [0, 1, 0]])
    assert measures.compute_row_correlation(transmittance, error_k) == pytest.approx(0.5)


@given(arrays(bool, (4, 5)))
def test_the_largest_rectangle(mask):
    boxes = [mask[a:b, c:d] for a, b, c, d in np.ndindex(4, 5, 5, 6)]
    found = mask[measures.find_largest_rectangle(mask)]
    assert found.all()
    assert found.size == max(box.size for box in boxes if box.all())


def test_unknown_pixels_are_grey():
    image = apply_colour_map(np.array([[np.nan, 900, 1500]], np.float32), 1200, 1400)[0].astype(int)
    assert image[0].tolist() == [128] * 3
    assert image[1].sum() < 20 < 600 < image[2].sum()


def test_a_region_needs_an_area():
    with pytest.raises(ValidationError, match="left must be less"):
        BilletSettings(regions={"edge": {"left": 0.5, "right": 0.2}})


def test_the_shipped_model_is_small():
    assert SHIPPED.stat().st_size < 5e6
