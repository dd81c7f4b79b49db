"""OnnxSlim's slim(), for scripts that were written for it."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from onnx_opt._arguments import Feeds, Model, PathLike, Shapes, model_file
from onnx_opt._errors import CheckFailedError, OnnxOptError, OnnxOptWarning
from onnx_opt._operations import optimize
from onnx_opt._program import printed_by
from onnx_opt._stand_in import (
    FOLDING_PASSES,
    graph_of,
    our_names,
    warn_of_ignored,
    weights_among_inputs,
)

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

# What these ask for is always so here, or follows from the graph.
NEEDLESS_OPTIONS = {"no_shape_infer", "inspect", "verbose"}

PASSES = {
    "constant_folding": "constants",
    "dead_node_elimination": "dead-code",
    "subexpression_elimination": "share-subexpressions",
    "weight_tying": "share-constants",
}
RULES = {
    "FusionConvAdd": "fold-affine",
    "FusionConvBN": "fold-batch-norm",
    "FusionConvMul": "fold-affine",
    "FusionConvTransposeAdd": "fold-affine",
    "FusionConvTransposeBN": "fold-batch-norm",
    "FusionConvTransposeMul": "fold-affine",
    "FusionGelu": "gelu",
    "FusionGemm": "gemm",
    "FusionGemmAdd": "fold-affine",
    "FusionGemmMul": "fold-affine",
    "FusionPadConv": "fold-pad",
    "FusionReduce": "keepdims",
    "EliminationSlice": "merge-slices",
}
FLOAT16 = 10


def slim(
    model: Model | list[Model],
    output_model: PathLike | None = None,
    *,
    model_check: bool = False,
    input_shapes: Sequence[str] | Shapes | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    skip_optimizations: Sequence[str] | None = None,
    skip_fusion_patterns: Sequence[str] | None = None,
    dtype: str | None = None,
    size_threshold: int | None = None,
    save_as_external_data: bool = False,
    model_check_inputs: Sequence[str] | None = None,
    follow_links: bool = False,
    **other_options: Any,
) -> ModelProto | None:
    """Optimize with standard operators only. Save the model as `output_model`, or else return it.

    The result is always verified. A failed check gives None with `model_check`, and raises
    CheckFailedError without. A list of models is only described. See docs/python.md.
    """
    warn_of_ignored(other_options, NEEDLESS_OPTIONS)
    if isinstance(model, list):
        _describe(model)
        return None
    graph = graph_of(model)
    _require_dtype(graph, dtype)
    skipped = [name for name in skip_optimizations or () if name != "graph_fusion"]
    fuses = "graph_fusion" not in (skip_optimizations or ())
    try:
        result = optimize(
            model,
            output_model or None,
            target="onnx",
            follow_links=follow_links,
            freeze_weights=bool(weights_among_inputs(graph)),
            from_tensors=_tensor_names(inputs),
            to_tensors=_tensor_names(outputs),
            overwrite_input_shapes=_shapes(input_shapes),
            only=() if fuses else FOLDING_PASSES,
            skip=our_names(skipped, PASSES) + our_names(skip_fusion_patterns, RULES),
            max_growth=size_threshold or None,
            external_data=save_as_external_data,
            inputs=_feeds(model_check_inputs),
            precision="float16" if dtype == "fp16" else None,
            convert_io=dtype == "fp16",
        ).model
    except CheckFailedError as error:
        if not model_check:
            raise
        warnings.warn(str(error), OnnxOptWarning, stacklevel=2)
        return None
    return None if output_model else result


def _describe(models: Sequence[Model]) -> None:
    with TemporaryDirectory(prefix="onnx-opt-") as folder:
        for model in models:
            print(printed_by("inspect", "--", model_file(model, Path(folder, "model.onnx"))))


def _require_dtype(graph: GraphProto, dtype: str | None) -> None:
    types = {tensor.data_type for tensor in graph.initializer}
    types |= {port.type.tensor_type.elem_type for port in graph.input}
    if dtype and dtype != "fp16" and (dtype != "fp32" or FLOAT16 in types):
        raise OnnxOptError(f"slim cannot convert a model to {dtype}. Convert its result instead")


def _shapes(shapes: Sequence[str] | Shapes | None) -> Shapes | None:
    if shapes is None or isinstance(shapes, Mapping):
        return shapes
    pairs = (shape.rpartition(":") for shape in shapes)
    return {name: [int(size) for size in sizes.split(",")] for name, _, sizes in pairs}


def _feeds(entries: Sequence[str] | None) -> Feeds | tuple[()]:
    """Those given as files. Sizes need no help, since the check finds ones that fit."""
    pairs = [entry.rpartition(":") for entry in entries or ()]
    if not pairs or not all(path.endswith(".npy") for _, _, path in pairs):
        return ()
    import numpy as np

    return {name: np.load(path) for name, _, path in pairs}


def _tensor_names(entries: Sequence[str] | None) -> list[str]:
    """OnnxSlim lets a type follow each name. Here it is derived."""
    return [re.sub(r":(fp16|fp32|int32|bool)$", "", entry) for entry in entries or ()]
