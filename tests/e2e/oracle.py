"""Test cases on disk, and the checks that hold an optimized model to its original.

ONNX Runtime is the oracle, so a mistake shared by a rule and by our own executor still shows.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.checker
import onnx.inliner
import onnxruntime as ort

ROOT = Path(__file__).resolve().parents[2]
AS_WRITTEN = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
AS_DEPLOYED = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
FUSED_ATTENTION = ("Attention", "MultiHeadAttention", "GroupQueryAttention")
# The branches in which a fused block takes its second and third form.
OTHER_FORMS = ("few_queries", "general_attention", "unfused_attention")

Feeds = dict[str, np.ndarray]


class WrongRewriteError(AssertionError):
    """The rewritten model is invalid or does not behave as the original does."""


@dataclass(frozen=True)
class Case:
    """A folder with model.onnx, feeds_N.npz and case.json; see testdata/*/README.md."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "case.json").read_text()))

    def feeds(self) -> list[Feeds]:
        return [dict(np.load(path)) for path in sorted(self.folder.glob("feeds_*.npz"))]


def find_cases(folder: Path) -> dict[str, Case]:
    return {path.parent.name: Case(path.parent) for path in sorted(folder.glob("*/case.json"))}


CORPUS = find_cases(ROOT / "testdata/corpus")
TRAPS = find_cases(ROOT / "testdata/traps")


def open_session(
    model: Path, level: ort.GraphOptimizationLevel = AS_WRITTEN, threads: int = 1
) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # An idle session must not spin on the cores of one that is being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def load_graph(model: Path) -> onnx.ModelProto:
    return onnx.load(model, load_external_data=False)


def all_nodes(model: Path, skipping: Iterable[str] = ()) -> Iterator[onnx.NodeProto]:
    """The nodes of the model and its subgraphs but those named, with local functions inlined."""
    proto = load_graph(model)
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
    graphs = [proto.graph]
    while graphs:
        for node in graphs.pop().node:
            yield node
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        graphs = [graph for graph in graphs if graph.name not in skipping]


def count_ops(model: Path) -> Counter[str]:
    """Operators by type, whatever their domain. Constant nodes are not counted."""
    return Counter(node.op_type for node in all_nodes(model) if node.op_type != "Constant")


def count_fused_attention(model: Path) -> int:
    """A block that has a form for each kind of feed counts once."""
    return sum(node.op_type in FUSED_ATTENTION for node in all_nodes(model, OTHER_FORMS))


def opsets(model: Path) -> dict[str, int]:
    return {entry.domain: entry.version for entry in load_graph(model).opset_import}


def mismatch(want: Any, got: Any, tolerance: float | None = None) -> str | None:
    """Say how two results differ by more than `tolerance` times the result's scale."""
    if isinstance(want, list):
        if len(want) != len(got):
            return f"{len(got)} items, not {len(want)}"
        problems = (mismatch(*pair, tolerance) for pair in zip(want, got, strict=True))
        return next(filter(None, problems), None)
    want, got = np.asarray(want), np.asarray(got)
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return f"{got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind != "f":
        return None if np.array_equal(want, got) else "values differ"
    tolerance = tolerance or (1e-2 if want.dtype == np.float16 else 1e-4)
    # The 99th percentile, so that a few mask values of -3e38 don't set the scale.
    sizes = np.abs(want[np.isfinite(want)], dtype=np.float64)
    scale = max(float(np.quantile(sizes, 0.99)), 1e-3) if sizes.size else 1.0
    want, got = want.astype(np.float64), got.astype(np.float64)
    close = np.isclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    if close.all():
        return None
    return f"off by {np.abs(got[~close] - want[~close]).max():.3g} at scale {scale:.3g}"


def check_results(
    original: Path,
    rewritten: Path,
    feeds: Iterable[Feeds],
    level: ort.GraphOptimizationLevel = AS_WRITTEN,
    tolerance: float | None = None,
) -> None:
    """`rewritten`, run at `level`, must give the results of `original` as it is written."""
    reference = open_session(original)
    session = None
    for index, feed in enumerate(feeds):
        where = f"feed {index} under {level.name}"
        expected = reference.run(None, feed)
        try:
            session = session or open_session(rewritten, level)
            actual = session.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise WrongRewriteError(f"{where} fails: {error}") from error
        for output, want, got in zip(reference.get_outputs(), expected, actual, strict=True):
            if problem := mismatch(want, got, tolerance):
                raise WrongRewriteError(f"{where}, {output.name}: {problem}")


def check_replaces(case: Case, rewritten: Path) -> None:
    """The least asked of any optimizer. `rewritten` must be alone in its folder."""
    facts = case.facts
    if _interface(rewritten) != _interface(case.model):
        raise WrongRewriteError("input or output names, order or types changed")
    # Other tools emit the norm operators that ONNX Runtime registers in the default domain.
    if (complaint := _checker_complaint(rewritten)) and "No Op registered" not in complaint:
        raise WrongRewriteError(f"onnx.checker: {complaint}")
    ops = count_ops(rewritten)
    for op, least in facts.get("keep_ops", {}).items():
        if ops[op] < least:
            raise WrongRewriteError(f"{ops[op]} {op} left, {least} must stay")
    size = sum(path.stat().st_size for path in rewritten.parent.iterdir())
    if size > facts.get("max_bytes", size):
        raise WrongRewriteError(f"grew to {size} bytes")
    if facts.get("run", True):
        check_results(case.model, rewritten, case.feeds(), AS_WRITTEN, facts.get("tolerance"))


def check_rewrite(case: Case, rewritten: Path) -> None:
    """All that onnx-opt promises of an output. `rewritten` must be alone in its folder."""
    check_replaces(case, rewritten)
    if lost := _descriptions(case.model) - _descriptions(rewritten):
        raise WrongRewriteError(f"lost metadata: {sorted(key for key, _ in lost)}")
    if complaint := _checker_complaint(rewritten):
        raise WrongRewriteError(f"onnx.checker: {complaint}")
    if not case.facts.get("run", True):
        return
    tolerance = case.facts.get("tolerance")
    try:
        check_results(case.model, case.model, case.feeds(), AS_DEPLOYED, tolerance)
    except WrongRewriteError:
        return  # ONNX Runtime's own optimizer breaks the original, so it proves nothing here
    check_results(case.model, rewritten, case.feeds(), AS_DEPLOYED, tolerance)


def _interface(model: Path) -> tuple[list[tuple[str, int]], ...]:
    graph = load_graph(model).graph
    weights = {tensor.name for tensor in graph.initializer}
    required = [value for value in graph.input if value.name not in weights]
    return tuple(
        [(value.name, value.type.tensor_type.elem_type) for value in values]
        for values in (required, graph.output)
    )


def _descriptions(model: Path) -> set[tuple[str, str]]:
    proto = load_graph(model)
    pairs = {(entry.key, entry.value) for entry in proto.metadata_props}
    pairs |= {("doc_string", proto.doc_string), ("model_version", str(proto.model_version or ""))}
    pairs |= {(value.name, value.doc_string) for value in (*proto.graph.input, *proto.graph.output)}
    return {(key, text) for key, text in pairs if text}


def _checker_complaint(model: Path) -> str:
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        return str(error)
    return ""
