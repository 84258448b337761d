from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from inference.tuyere import preprocess
from inference.tuyere.aperture import count_apertures, find_aperture, fit_hough_ellipse
from inference.tuyere.binarise import segment_coal, segment_dark_pixels
from inference.tuyere.ellipse import Ellipse
from inference.tuyere.view import ApertureRectifier
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import Optics, create_ordinary_scene, create_random_scene


def get_true_aperture(scene):
    return Ellipse(
        *scene.centre_px, scene.radius_px, scene.radius_px * scene.squash, scene.tilt_rad
    )


def compute_error_px(found, true):
    shape = np.abs(found.get_shape_matrix() - true.get_shape_matrix()).max()
    return np.hypot(found.x - true.x, found.y - true.y) + shape


def compute_psnr(clean, result):
    return 10 * np.log10(255**2 / np.mean((clean.astype(float) - result) ** 2))


@pytest.fixture(scope="module")
def clean():
    return Renderer(replace(create_ordinary_scene(1), optics=Optics(noise_level=0.5))).render(0)


def test_denoising_beats_the_baselines_by_three_decibels(clean):
    stripes = 15 * np.sin(np.arange(192) * np.pi / 4)[:, None]
    noise = np.random.default_rng(0).normal(0, 15, clean.shape)
    noisy = (clean + stripes + noise).clip(0, 255).astype(np.uint8)
    frequency = preprocess.find_stripe_frequency(noisy)
    assert frequency == pytest.approx(1 / 8, abs=0.01)
    flat = preprocess.remove_stripes(noisy, frequency)
    assert preprocess.estimate_noise_level(flat) == pytest.approx(15, rel=0.15)
    baselines = [
        cv2.blur(noisy, (3, 3)),
        cv2.medianBlur(noisy, 3),
        cv2.GaussianBlur(noisy, (0, 0), 1.5),
        signal.wiener(noisy.astype(float), 5),
    ]
    ours = preprocess.denoise(flat, preprocess.estimate_noise_level(flat))
    assert compute_psnr(clean, ours) > 3 + max(compute_psnr(clean, result) for result in baselines)


def test_a_clean_image_needs_no_costly_step(clean):
    assert preprocess.find_stripe_frequency(clean) is None
    assert preprocess.estimate_noise_level(clean) < 2
    assert preprocess.build_power_table(0.02, 0.8) is None


def test_the_power_transform_attenuates_the_halo_and_keeps_the_raceway():
    table = preprocess.build_power_table(0.2, 0.9)
    assert table[80] < 60
    assert table[preprocess.RACEWAY_LEVEL] == preprocess.RACEWAY_LEVEL


@given(st.floats(20, 40), st.floats(0.65, 0.95), st.floats(0, 3.1))
def test_the_hough_transform_recovers_an_ellipse(major, squash, angle_rad):
    true = Ellipse(47, 45, major, major * squash, angle_rad)
    turns = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    circle = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    inward = -circle @ np.linalg.inv(true.get_shape_matrix())
    inward /= np.hypot(*inward.T)[:, None]
    found = fit_hough_ellipse(circle @ true.get_shape_matrix() + (47, 45), inward)
    assert compute_error_px(found, true) < 1.5


@pytest.mark.parametrize(("plume", "limit_px"), [("jet", 1.5), ("heavy", 6)])
@pytest.mark.parametrize("height_px", [120, 192, 720])
def test_the_aperture_is_found(plume, limit_px, height_px):
    for seed in range(6):
        scene = create_random_scene(
            seed, plumes=(plume,), height_px=height_px, width_px=height_px * 4 // 3
        )
        renderer = Renderer(scene)
        found = find_aperture(renderer.render(0))
        true = get_true_aperture(scene).translate(*renderer.shift_px)
        assert compute_error_px(found, true) < limit_px * max(1, height_px / 192)


def test_shake_is_followed_on_every_frame():
    scene = replace(create_ordinary_scene(2), optics=Optics(shake_px=3))
    renderer, view = Renderer(scene), ApertureRectifier(get_true_aperture(scene), (192, 240))
    for index in range(30):
        view.rectify(renderer.render(index / 15))
        assert (
            compute_error_px(view.aperture, get_true_aperture(scene).translate(*renderer.shift_px))
            < 0.6
        )


def test_a_bare_raceway_is_not_split():
    shading = np.linspace(175, 224, 96) + np.random.default_rng(0).normal(0, 4, (96, 96))
    everywhere = np.full((96, 96), 255, np.uint8)
    assert not segment_coal(
        segment_dark_pixels(shading.astype(np.uint8), everywhere), everywhere
    ).any()


@pytest.mark.parametrize(("x_factor", "y_factor"), [(0.5, 1), (1, 0.5)])
def test_the_aperture_is_found_at_half_width_or_height(x_factor, y_factor):
    for seed in range(6):
        scene = replace(create_ordinary_scene(seed), optics=Optics(shake_px=0))
        grey = cv2.resize(Renderer(scene).render(0), None, fx=x_factor, fy=y_factor)
        expected = get_true_aperture(scene).scale(x_factor, y_factor)
        assert compute_error_px(find_aperture(grey), expected) < 2.5


@pytest.mark.parametrize(("rows", "columns"), [(1, 2), (2, 2), (3, 3), (4, 4)])
def test_a_mosaic_has_several_apertures(rows, columns):
    tiles = [Renderer(create_ordinary_scene(seed)).render(0) for seed in range(rows * columns)]
    mosaic = np.vstack([np.hstack(tiles[row::rows]) for row in range(rows)])
    assert count_apertures(mosaic) == 2
    assert {count_apertures(tile) for tile in tiles} == {1}


def test_an_aperture_that_a_bar_divides_is_one_aperture():
    grey = cv2.circle(np.full((192, 240), 10, np.uint8), (120, 96), 80, (220,), -1)
    grey[:, 100:140] = 10
    assert count_apertures(grey) == 1
