"""What simplify() and slim() share."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_opt._arguments import Model, PathLike
from onnx_opt._errors import OnnxOptError, OnnxOptWarning
from onnx_opt._program import printed_by

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

#: What is left of the pipeline for a caller who wants no fusion.
FOLDING_PASSES = ("structure", "constants", "shapes")


def loaded(path: PathLike, *, with_data: bool) -> ModelProto:
    import onnx

    try:
        return onnx.load(path, "protobuf", with_data)
    except Exception as error:  # those of onnx, protobuf and the system share no narrower base
        # The program can name the cause, such as a Git LFS pointer.
        printed_by("inspect", "--follow-links", "--", Path(path))
        raise OnnxOptError(f"{path}: {error}") from error


def graph_of(model: Model) -> GraphProto:
    """For reading only, and without external data."""
    import onnx

    return (model if isinstance(model, onnx.ModelProto) else loaded(model, with_data=False)).graph


def weights_among_inputs(graph: GraphProto) -> set[str]:
    return {tensor.name for tensor in graph.initializer} & {port.name for port in graph.input}


def our_names(names: Sequence[str] | None, table: Mapping[str, str]) -> list[str]:
    """Another tool's names of rewrites as our rules, with a warning of those that have no match."""
    if unknown := [name for name in names or () if name not in table]:
        message = f"ignored {', '.join(unknown)}: onnx-opt has no such rewrite"
        warnings.warn(message, OnnxOptWarning, stacklevel=3)
    return [table[name] for name in names or () if name in table]


def warn_of_ignored(options: Mapping[str, Any], needless: set[str]) -> None:
    if ignored := sorted(name for name, value in options.items() if value and name not in needless):
        warnings.warn(f"ignored {', '.join(ignored)}", OnnxOptWarning, stacklevel=3)
