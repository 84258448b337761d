"""The lance network as an ONNX file, and back again for further training."""

import copy
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from calibration.export import export_onnx
from calibration.lance.network import MultiScaleFcn
from core.errors import UserError
from inference.tuyere.lance import FORMAT_VERSION, KIND
from inference.tuyere.view import GRID_SIZE_PX


def write_model(network: nn.Module, path: Path, metadata: Mapping[str, str] | None = None) -> None:
    export_onnx(
        nn.Sequential(_fold_batch_norm(network), nn.Sigmoid()),
        [torch.zeros(2, 3, GRID_SIZE_PX, GRID_SIZE_PX)],
        path,
        kind=KIND,
        version=FORMAT_VERSION,
        input_names=["summary"],
        output_names=["lance"],
        dynamic_axes={"summary": {0: "batch"}},
        metadata=metadata,
    )


def read_model(path: Path) -> nn.Module:
    """An `edge` network from a file that the inference loop has accepted."""
    network = _fold_batch_norm(MultiScaleFcn())
    stored = {
        tensor.name.removeprefix("0."): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load(path, format="protobuf").graph.initializer
    }
    try:
        network.load_state_dict({name: stored[name] for name in network.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise UserError(f"{path} is not an `edge` lance network. Leave out --model.") from error
    return network


def _fold_batch_norm(network: nn.Module) -> nn.Module:
    """A copy with batch normalisation folded in, so that each weight keeps its name in the file."""
    network = copy.deepcopy(network).eval()
    for block in list(network.modules()):
        if isinstance(block, nn.Sequential):
            convolution, norm = block[0], block[1]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                block[0], block[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return network.requires_grad_()
