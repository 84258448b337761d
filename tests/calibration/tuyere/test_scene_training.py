import numpy as np
import torch

from calibration.tuyere.examples import simulate_scene_example
from calibration.tuyere.training import _augment_batch, train_scene_model
from inference.loop import InferenceLoop, run_steps
from inference.tuyere.scene_model import FORMAT_VERSION, KIND, POINT_SIZE_PX, SceneSegmenter
from inference.tuyere.view import compute_unit_positions


def test_the_shipped_model_segments_unseen_examples():
    segmenter, intersections, unions = SceneSegmenter(InferenceLoop()), 0, 0
    for example in map(simulate_scene_example, range(30)):
        maps = run_steps(segmenter.segment(example.summary))
        found = (np.array([maps.lance, maps.plume, maps.occluder]) > 0.5) & (example.masks[3] > 127)
        truth = example.masks[:3] > 127
        intersections += (found & truth).sum(axis=(1, 2))
        unions += (found | truth).sum(axis=(1, 2))
    assert (intersections / unions > [0.65, 0.7, 0.8]).all()


def test_every_symmetry_keeps_the_offsets_pointing_at_the_tip():
    positions = compute_unit_positions(POINT_SIZE_PX)
    offsets = positions[5, 9] - positions
    points = np.array([[offsets == 0, offsets == 0, offsets.real, offsets.imag]], np.float32)
    for symmetry in range(8):
        layers = [torch.zeros(1, 5, 4, 4), torch.zeros(1, 4, 4, 4), torch.tensor(points)]
        tip, _, offset_x, offset_y = _augment_batch(layers, symmetry)[2][0].numpy()
        assert np.allclose(positions + offset_x + 1j * offset_y, positions[tip > 0], atol=1e-5)


def test_training_writes_a_model_that_the_loop_accepts(tmp_path):
    train_scene_model(tmp_path / "scene.onnx", scene_count=2, steps=20)
    network = InferenceLoop().load(tmp_path / "scene.onnx", KIND, FORMAT_VERSION)
    masks, points = network.submit(simulate_scene_example(0).summary.astype(np.float32)).result()
    assert (masks.shape, points.shape) == ((3, 48, 48), (4, 24, 24))
