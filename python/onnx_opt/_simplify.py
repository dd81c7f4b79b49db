"""onnxsim's simplify(), for scripts that were written for it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from onnx_opt._arguments import Model, Shapes
from onnx_opt._errors import CheckFailedError, OnnxOptWarning
from onnx_opt._operations import optimize

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

# What these turn on is always on here, or follows from the graph.
NEEDLESS_OPTIONS = {
    "dynamic_input_shape",
    "include_subgraph",
    "inline_functions",
    "test_input_shapes",
}


def simplify(
    model: Model,
    check_n: int = 0,
    *,
    overwrite_input_shapes: Shapes | None = None,
    input_shapes: Shapes | None = None,
    input_data: Mapping[str, ArrayLike] | None = None,
    **other_options: Any,
) -> tuple[ModelProto, bool]:
    """Optimize with standard operators only, and return the model and whether no check failed.

    After a failed check the model is the original. The result is verified whatever `check_n` is.
    onnxsim's other options are accepted and have no effect; a warning names them.
    """
    if ignored := sorted(other_options.keys() - NEEDLESS_OPTIONS):
        warnings.warn(f"simplify ignores {', '.join(ignored)}", OnnxOptWarning, stacklevel=2)
    try:
        result = optimize(
            model,
            target="onnx",
            overwrite_input_shapes=overwrite_input_shapes or input_shapes,
            inputs=input_data or (),
        )
    except CheckFailedError as error:
        import onnx

        warnings.warn(str(error), OnnxOptWarning, stacklevel=2)
        return model if isinstance(model, onnx.ModelProto) else onnx.load(model), False
    return result.model, True
