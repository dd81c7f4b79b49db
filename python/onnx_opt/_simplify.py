"""onnxsim's simplify(), for scripts that were written for it."""

from __future__ import annotations

import copy
import difflib
import re
import warnings
from collections.abc import Callable, Collection, Mapping, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any, Literal

from onnx_opt._arguments import Model, PathLike, Shapes
from onnx_opt._errors import CheckFailedError, OnnxOptError, OnnxOptWarning
from onnx_opt._operations import optimize
from onnx_opt._program import printed_by
from onnx_opt._stand_in import (
    FOLDING_PASSES,
    graph_of,
    loaded,
    our_names,
    warn_of_ignored,
    weights_among_inputs,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto, ValueInfoProto

# What these ask for is always so here, or follows from the graph.
NEEDLESS_OPTIONS = {"inline_functions", "import_custom_schemas", "input_fill"}

RULES = {
    "eliminate_common_subexpression": "share-subexpressions",
    "eliminate_deadend": "dead-code",
    "eliminate_duplicate_initializer": "share-constants",
    "eliminate_identity": "eliminate-identity",
    "eliminate_if_with_const_cond": "inline-if",
    "eliminate_nop_cast": "no-op-cast",
    "eliminate_nop_dropout": "dropout",
    "fuse_add_bias_into_conv": "fold-affine",
    "fuse_bn_into_conv": "fold-batch-norm",
    "fuse_consecutive_concats": "merge-concats",
    "fuse_consecutive_slices": "merge-slices",
    "fuse_matmul_add_bias_into_gemm": "gemm",
    "fuse_pad_into_conv": "fold-pad",
    "fuse_pad_into_pool": "fold-pad",
    "fuse_transpose_into_gemm": "gemm",
}


def simplify(
    model: Model,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Shapes | None = None,
    test_input_shapes: Shapes | None = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, ArrayLike] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: PathLike | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str | None = None,
    mutable_initializer: bool = False,
    *,
    initializers_as_constants: bool = True,
    input_shapes: Shapes | None = None,
    target_opset_version: int | Literal["latest"] | None = None,
    custom_rewriter: Callable[[ModelProto], ModelProto | bool | None] | None = None,
    check_rtol: float | None = None,
    check_atol: float | None = None,
    output_path: PathLike | None = None,
    follow_links: bool = False,
    **other_options: Any,
) -> tuple[ModelProto, bool]:
    """Optimize with standard operators only, and return the model and whether no check failed.

    The result is verified whatever `check_n` is. After a failed check nothing is saved, and the
    model comes back unoptimized. See docs/python.md for the options.
    """

    warn_of_ignored(other_options, NEEDLESS_OPTIONS)
    edited = _own_copy(model) if unused_output or not initializers_as_constants else None
    frozen = set() if mutable_initializer else weights_among_inputs(graph_of(model))
    shielded: set[str] = set()
    if edited is not None:
        model = edited
        _remove_outputs(edited, unused_output or ())
        if not initializers_as_constants:
            shielded, frozen = frozen | _make_weights_inputs(edited), set()

    skip = our_names(skipped_optimizers, RULES)
    options: dict[str, Any] = {
        "target": "onnx",
        "follow_links": follow_links,
        "freeze_weights": bool(frozen),
        "opset": _opset(target_opset_version),
        "overwrite_input_shapes": _keeping_zeros(overwrite_input_shapes or input_shapes),
        "only": () if perform_optimization else FOLDING_PASSES,
        "skip": skip + ["fold-batch-norm"] * skip_fuse_bn + ["constants"] * skip_constant_folding,
        "max_growth": tensor_size_threshold,
        "inputs": input_data or (),
        "rtol": check_rtol,
        "atol": check_atol,
        "runtime": "onnxruntime" if custom_lib else None,
        "runtime_op_libraries": custom_lib or (),
    }
    try:
        if custom_rewriter:
            model = _rewritten(optimize(model, **options).model, custom_rewriter)
        result, ok = optimize(model, None if shielded else output_path, **options).model, True
    except CheckFailedError as error:
        warnings.warn(str(error), OnnxOptWarning, stacklevel=2)
        result, ok = _own_copy(model), False
    _remove_ports(result.graph.input, shielded)
    if ok and shielded and output_path:
        optimize(result, output_path, target="onnx", only="dead-code", verify=False)
    return result, ok


def _own_copy(model: Model) -> ModelProto:
    import onnx

    return (
        copy.deepcopy(model)
        if isinstance(model, onnx.ModelProto)
        else loaded(model, with_data=True)
    )


def _remove_ports(ports: MutableSequence[ValueInfoProto], names: Collection[str]) -> None:
    for index in reversed(range(len(ports))):
        if ports[index].name in names:
            del ports[index]


def _remove_outputs(model: ModelProto, names: Sequence[str]) -> None:
    """Unlike a cut, this keeps every input, as onnxsim does."""
    known = [port.name for port in model.graph.output]
    for name in names:
        if name not in known:
            nearest = ", ".join(difflib.get_close_matches(name, known, cutoff=0))
            raise OnnxOptError(f"the model has no output '{name}'. The nearest are: {nearest}")
    _remove_ports(model.graph.output, names)


def _make_weights_inputs(model: ModelProto) -> set[str]:
    """Returns the new inputs' names. From IR 4 on, rewrites leave the default of an input alone."""
    from onnx import helper

    model.ir_version = max(model.ir_version, 4)
    inputs = {port.name for port in model.graph.input}
    weights = [tensor for tensor in model.graph.initializer if tensor.name not in inputs]
    model.graph.input.extend(
        helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in weights
    )
    return {tensor.name for tensor in weights}


def _keeping_zeros(shapes: Shapes | None) -> Shapes:
    """To onnxsim, a size of 0 or less leaves the axis as it is."""
    return {
        name: [size if isinstance(size, str) or (size or 0) > 0 else None for size in sizes]
        for name, sizes in (shapes or {}).items()
    }


def _opset(version: int | str | None) -> int | None:
    if not isinstance(version, str):
        return version
    if version != "latest":
        raise OnnxOptError(f"target_opset_version is a number or 'latest', not {version!r}")
    return int(re.findall(r"opsets up to (\d+)", printed_by("--version"))[0])


def _rewritten(
    model: ModelProto, rewriter: Callable[[ModelProto], ModelProto | bool | None]
) -> ModelProto:
    result = rewriter(model)
    return model if result is None or isinstance(result, bool) else result
