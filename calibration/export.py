"""From a PyTorch module to a model file that the inference loop accepts."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import torch

from core.files import write_file_atomically
from inference.loop import KIND_KEY, VERSION_KEY


def export_onnx(
    module: torch.nn.Module,
    example_inputs: Sequence[torch.Tensor],
    path: Path,
    *,
    kind: str,
    version: int,
    input_names: Sequence[str],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write `module` in evaluation mode.

    `dynamic_axes` names each input's free axes. Give the examples a size over 1 on those axes,
    at every depth of the network: the tracer fixes an axis of size 1.
    """
    shapes = tuple(
        dict.fromkeys(dynamic_axes.get(name, ()), torch.export.Dim.DYNAMIC) for name in input_names
    )
    # Suppress the exporter's warnings about its internals and the unused torchvision.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(example_inputs),
            input_names=input_names,
            output_names=output_names,
            dynamic_shapes=shapes,
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # These hold stack traces, with the training machine's paths.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    labels = {**(metadata or {}), KIND_KEY: kind, VERSION_KEY: str(version)}
    onnx.helper.set_model_props(model, labels)
    with write_file_atomically(path) as temporary_path:
        onnx.save(model, temporary_path, format="protobuf")
