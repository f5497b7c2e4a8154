"""Writing a module as ONNX."""

import copy
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn


def to_onnx(
    module: nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> bytes:
    """The content of an ONNX file that does what `module` does in evaluation, on a CPU.

    Args:
        example: Its inputs, by name and in order.
        outputs: The names of its outputs.
        free_axes: For each input, the names of the axes that may have any length.
        metadata: Values to store as JSON.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        copy.deepcopy(module).cpu().eval(),
        tuple(example.values()),
        input_names=list(example),
        output_names=list(outputs),
        dynamic_shapes=tuple((free_axes or {}).get(name) for name in example),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # These are stack traces, with this computer's paths.
    program.model.metadata_props.update({k: json.dumps(v) for k, v in (metadata or {}).items()})
    return program.model_proto.SerializeToString()
