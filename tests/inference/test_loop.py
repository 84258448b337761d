import subprocess
import sys

import numpy as np
import onnx
import pytest

from core.errors import UserError
from inference.loop import KIND_KEY, VERSION_KEY, InferenceError, InferenceLoop


@pytest.fixture
def sqrt_model(tmp_path):
    """A model that takes square roots."""
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[N, M] x) => (float[N, M] y) {y = Sqrt(x)}'
    )
    onnx.helper.set_model_props(model, {KIND_KEY: "root model", VERSION_KEY: "1"})
    onnx.save(model, tmp_path / "roots.onnx")
    return tmp_path / "roots.onnx"


def create_tensor(*values):
    return np.array(values, np.float32)


def test_a_model_is_loaded_once_and_named_by_its_content(sqrt_model):
    loop = InferenceLoop()
    network = loop.load(sqrt_model, "root model", 1)
    assert loop.load(sqrt_model, "root model", 1) is network
    assert network.name.startswith("roots@")
    assert network.submit(create_tensor(4, 9)).result()[0].tolist() == [2, 3]


def test_a_replaced_file_is_loaded_again_and_only_networks_in_use_are_listed(sqrt_model):
    loop = InferenceLoop()
    old = loop.load(sqrt_model, "root model", 1)
    model = onnx.load(sqrt_model)
    model.graph.node[0].op_type = "Abs"
    onnx.save(model, sqrt_model)
    new = loop.load(sqrt_model, "root model", 1)
    assert new.submit(create_tensor(4)).result()[0].tolist() == [4]
    assert list(loop.networks.values()) == [old, new]
    del old
    assert list(loop.networks.values()) == [new]


def test_a_non_finite_output_is_an_error(sqrt_model):
    with pytest.raises(InferenceError, match="non-finite"):
        InferenceLoop().load(sqrt_model, "root model", 1).submit(create_tensor(-1)).result()


def test_the_wrong_file_is_refused_by_name(sqrt_model):
    with pytest.raises(UserError, match="is a root model, but a lance model is needed"):
        InferenceLoop().load(sqrt_model, "lance model", 1)
    with pytest.raises(UserError, match="format version 1"):
        InferenceLoop().load(sqrt_model, "root model", 2)
    sqrt_model.write_bytes(sqrt_model.read_bytes()[:20])
    with pytest.raises(UserError, match="corrupt"):
        InferenceLoop().load(sqrt_model, "root model", 1)


def test_onnx_runtime_leaves_no_telemetry_id(sqrt_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    code = f"import inference.sessions as m; m.open_session({str(sqrt_model)!r}, cuda=False)"
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(home)}, check=True)
    assert list(home.iterdir()) == []
