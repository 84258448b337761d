import numpy as np
import pytest
import torch

from calibration.lance import training
from calibration.lance.examples import simulate_examples
from calibration.lance.model_file import read_model, write_model
from calibration.lance.network import MultiScaleFcn, PlainFcn
from calibration.lance.scores import score_masks, score_model
from inference.loop import InferenceLoop
from inference.tuyere.lance import FORMAT_VERSION, KIND, SHIPPED_MODEL, to_network_input


@pytest.fixture(scope="module")
def examples():
    torch.set_num_threads(1)
    return simulate_examples(40, seed=99)


def assert_same(network, path, example):
    image = to_network_input(example.summary)
    found = InferenceLoop().load(path, KIND, FORMAT_VERSION).submit(image).result()[0]
    with torch.no_grad():
        assert np.allclose(found, network(torch.from_numpy(image)[None])[0].sigmoid(), atol=1e-4)


def test_the_paper_size_trains_exports_and_matches(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "BATCH_SIZE", 2)
    network = MultiScaleFcn("paper")
    convolutions = [m for m in network.vgg.modules() if isinstance(m, torch.nn.Conv2d)]
    assert [c.out_channels for c in convolutions] == [64] * 2 + [128] * 2 + [256] * 3 + [512] * 6
    before = convolutions[0].weight.detach().clone()
    training.fit_network(network, examples, steps=1, seed=0)
    assert not torch.equal(before, convolutions[0].weight)
    write_model(network, tmp_path / "paper.onnx")
    assert_same(network, tmp_path / "paper.onnx", examples[0])


def test_the_shipped_model_is_small_good_and_can_be_trained_further(examples):
    assert SHIPPED_MODEL.stat().st_size < 5e6
    assert score_model(SHIPPED_MODEL, examples).iou > 0.8
    assert_same(read_model(SHIPPED_MODEL), SHIPPED_MODEL, examples[0])


@pytest.mark.parametrize("stride", [8, 16, 32])
def test_training_is_repeatable(examples, stride):
    def train_network():
        torch.manual_seed(0)
        network = PlainFcn(stride)
        training.fit_network(network, examples, steps=2, seed=0)
        return network(torch.ones(1, 3, 96, 96))

    assert train_network().shape == (1, 1, 96, 96)
    assert torch.equal(train_network(), train_network())


def test_an_empty_mask_has_high_pixel_accuracy_and_no_iou():
    scores = score_masks([(np.zeros(100), np.arange(100) < 2)])
    assert (scores.pixel_accuracy, scores.iou, scores.mae) == pytest.approx((0.98, 0, 0.02))
