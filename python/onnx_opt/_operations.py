"""optimize, diff and bench. Their keywords are the flags of docs/command-line.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from onnx_opt._arguments import (
    Feeds,
    Model,
    PathLike,
    Shapes,
    constant_texts,
    dim_texts,
    feed_files,
    flags,
    model_file,
    shape_texts,
)
from onnx_opt._errors import OnnxOptError, Report
from onnx_opt._program import run_program

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

LARGEST_LOADED_BYTES = 2**31


class Optimized(NamedTuple):
    model: ModelProto
    #: The JSON report; see docs/reports.md.
    report: Report


def optimize(
    model: Model,
    output: PathLike | None = None,
    *,
    target: str = "onnxruntime",
    opset: int | None = None,
    input_shapes: Shapes | None = None,
    overwrite_input_shapes: Shapes | None = None,
    dims: Mapping[str, int] | None = None,
    from_tensors: str | Sequence[str] = (),
    to_tensors: str | Sequence[str] = (),
    constants: Mapping[str, ArrayLike | PathLike] | None = None,
    freeze_weights: bool = False,
    last_token: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    only: str | Sequence[str] = (),
    skip: str | Sequence[str] = (),
    rules: PathLike | Sequence[PathLike] = (),
    tune: bool = False,
    prefer: str | Sequence[str] = (),
    avoid: str | Sequence[str] = (),
    max_growth: str | int | None = None,
    external_data: bool = False,
    precision: str | None = None,
    max_error: float | None = None,
    convert_io: bool = False,
    verify: bool = True,
    inputs: Feeds | Sequence[Feeds] = (),
    seed: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    runtime_library: PathLike | None = None,
    runtime_op_libraries: PathLike | Sequence[PathLike] = (),
    follow_links: bool = False,
    require: str | Sequence[str] = (),
    reports: PathLike | Sequence[PathLike] = (),
    reproducer: PathLike | None = None,
) -> Optimized:
    """Optimize and verify `model`, which is not changed, and save the result as `output` if given.

    Weights over 2 GiB stay in the data file beside `output`. Where the onnx package is not
    installed, or `model` is a folder of models, the path of `output` stands in for the returned one.

    Raises CheckFailedError if verification fails or a requirement is unmet, and OnnxOptError on
    bad options or input.
    """
    has_onnx = find_spec("onnx") is not None
    if output is None and not has_onnx:
        raise OnnxOptError("give an output path, or install onnx to get the model back in memory")
    with TemporaryDirectory(prefix="onnx-opt-") as name:
        folder = Path(name)
        source = model_file(model, folder / "input.onnx")
        if output is None and source.is_dir():
            raise OnnxOptError(f"{source} is a folder, so give a folder as the output")
        destination = folder / "output.onnx" if output is None else Path(output)
        options = _feed_flags(folder, inputs, input_shapes, dims, seed, threads) + flags(
            target=target,
            opset=opset,
            overwrite_input_shape=shape_texts(overwrite_input_shapes),
            only=only,
            skip=skip,
            rules=rules,
            tune=tune,
            prefer=prefer,
            avoid=avoid,
            max_growth=max_growth,
            external_data=external_data,
            precision=precision,
            max_error=max_error,
            convert_io=convert_io,
            no_verify=not verify,
            rtol=rtol,
            atol=atol,
            require=require,
            follow_links=follow_links,
            report=reports,
            reproducer=reproducer,
        )
        options += flags(
            **{"from": from_tensors},
            to=to_tensors,
            set=constant_texts(constants, folder),
            freeze_weights=freeze_weights,
            last_token=last_token,
            rename=[f"{old}={new}" for old, new in (rename or {}).items()],
        )
        options += _runtime_flags(runtime, runtime_library, runtime_op_libraries)
        report = run_program("optimize", options, [source, destination], folder)
        if not has_onnx or source.is_dir():
            return Optimized(destination, report)  # type: ignore[arg-type]
        import onnx

        load_weights = output is None or report["bytes_after"] < LARGEST_LOADED_BYTES
        return Optimized(onnx.load(destination, "protobuf", load_weights), report)


def diff(
    a: Model,
    b: Model,
    *,
    inputs: Feeds | Sequence[Feeds] = (),
    input_shapes: Shapes | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    runtime_library: PathLike | None = None,
    runtime_op_libraries: PathLike | Sequence[PathLike] = (),
    follow_links: bool = False,
    reports: PathLike | Sequence[PathLike] = (),
) -> Report:
    """Run both models and align their results. The report's "equivalent" is the verdict."""
    with TemporaryDirectory(prefix="onnx-opt-") as name:
        folder = Path(name)
        options = _feed_flags(folder, inputs, input_shapes, dims, seed, threads)
        options += flags(rtol=rtol, atol=atol, follow_links=follow_links, report=reports)
        options += _runtime_flags(runtime, runtime_library, runtime_op_libraries)
        return run_program("diff", options, _model_files(folder, a, b), folder)


def bench(
    a: Model,
    b: Model | None = None,
    *,
    optimize: bool = True,
    target: str | None = None,
    runs: int | None = None,
    inputs: Feeds | None = None,
    input_shapes: Shapes | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    runtime_library: PathLike | None = None,
    runtime_op_libraries: PathLike | Sequence[PathLike] = (),
    follow_links: bool = False,
    reports: PathLike | Sequence[PathLike] = (),
) -> Report:
    """Time two models in `runtime`, or else in onnx-opt's own executor.

    Without `b`, time `a` against its optimized form, or alone if `optimize` is false.
    """
    with TemporaryDirectory(prefix="onnx-opt-") as name:
        folder = Path(name)
        feeds = () if inputs is None else inputs
        options = _feed_flags(folder, feeds, input_shapes, dims, seed, threads)
        options += flags(
            no_optimize=not optimize,
            target=target,
            runs=runs,
            follow_links=follow_links,
            report=reports,
        )
        options += _runtime_flags(runtime, runtime_library, runtime_op_libraries)
        return run_program("bench", options, _model_files(folder, a, b), folder)


def _model_files(folder: Path, a: Model, b: Model | None) -> list[Path]:
    files = [model_file(a, folder / "a.onnx")]
    return files if b is None else [*files, model_file(b, folder / "b.onnx")]


def _runtime_flags(
    runtime: str | None, library: PathLike | None, op_libraries: PathLike | Sequence[PathLike]
) -> list[str]:
    return flags(runtime=runtime, runtime_library=library, runtime_op_library=op_libraries)


def _feed_flags(
    folder: Path,
    inputs: Feeds | Sequence[Feeds],
    input_shapes: Shapes | None,
    dims: Mapping[str, int] | None,
    seed: int | None,
    threads: int | None,
) -> list[str]:
    return flags(
        inputs=feed_files(inputs, folder),
        input_shape=shape_texts(input_shapes),
        dim=dim_texts(dims),
        seed=seed,
        threads=threads,
    )
