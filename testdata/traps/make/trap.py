"""What a trap is, and how it is checked and written.

Each trap lists its tempting rewrites as text substitutions (`wrong`, `breaks`).
Writing a trap applies each one and asserts that the feeds expose it.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

# Sizes of the named dimensions in feeds_0 and feeds_1.
SIZES = ({"n": 2, "m": 5, "seq": 6}, {"n": 3, "m": 7, "seq": 9})
VISIBLE = 0.05  # a wrong rewrite must move some output by at least this much


@dataclass
class Trap:
    """In `weights` and `feeds`, a tuple stands for random floats of that shape."""

    name: str
    source: str
    graph: str
    weights: dict = field(default_factory=dict)
    feeds: tuple = ({}, {})  # inputs not named here are random
    wrong: dict = field(default_factory=dict)  # old -> new text: changes a result
    breaks: dict = field(default_factory=dict)  # old -> new text: no longer runs
    case: dict = field(default_factory=dict)  # optional keys of case.json
    opset: int = 17
    ir: int = 8
    domains: tuple = ()
    edit: Callable | None = None  # for what the text syntax cannot say


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def materialize(spec, *key):
    if not isinstance(spec, tuple):
        return spec
    rng = np.random.default_rng(zlib.crc32(repr(key).encode()))
    return f32(rng.standard_normal(spec))


def build(trap, graph):
    imports = [f'"": {trap.opset}'] + [f'"{name}": 1' for name in trap.domains]
    header = f"<ir_version: {trap.ir}, opset_import: [{', '.join(imports)}]>"
    model = onnx.parser.parse_model(f"{header} {trap.name} {graph}")
    for name, spec in trap.weights.items():
        value = materialize(spec, trap.name, name)
        model.graph.initializer.append(numpy_helper.from_array(value, name))
    if trap.edit:
        trap.edit(model)
    return model


def make_feed(trap, model, index):
    specs = dict(trap.feeds[index])
    defaults = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        if value.name not in specs and value.name not in defaults:
            specs[value.name] = tuple(
                SIZES[index][dim.dim_param] if dim.dim_param else dim.dim_value
                for dim in value.type.tensor_type.shape.dim
            )
    return {k: materialize(v, trap.name, k, index) for k, v in specs.items()}


def run(model, feeds):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    runner = ort.InferenceSession(model.SerializeToString(), options)
    return [output for feed in feeds for output in runner.run(None, feed)]


def distance(want, got):
    if want.shape != got.shape or want.dtype != got.dtype:
        return np.inf
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(want, got) else np.inf
    return np.nan_to_num(np.abs(want - got), nan=np.inf).max(initial=0.0)


def rewritten(trap, old, new):
    assert old in trap.graph, f"{trap.name}: no {old!r}"
    return build(trap, trap.graph.replace(old, new))


def verify(trap, model, feeds):
    onnx.checker.check_model(model, full_check=True)
    assert model.ByteSize() < trap.case.get("max_bytes", np.inf), trap.name
    if not trap.case.get("run", True):
        return
    want = run(model, feeds)
    assert all(np.isfinite(output).all() for output in want), trap.name
    for old, new in trap.wrong.items():
        got = run(rewritten(trap, old, new), feeds)
        gap = max(map(distance, want, got))
        assert gap > VISIBLE, f"{trap.name}: replacing {old!r} changes only {gap}"
    for old, new in trap.breaks.items():
        broken = rewritten(trap, old, new)
        try:
            run(broken, feeds)
        except Exception:  # noqa: BLE001, S112 (onnxruntime errors share no base)
            continue
        raise AssertionError(f"{trap.name}: {new!r} still runs")


def write(traps, root):
    for trap in traps:
        model = build(trap, trap.graph)
        feeds = [make_feed(trap, model, index) for index in range(2)]
        verify(trap, model, feeds)
        folder = root / trap.name
        folder.mkdir(exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        for index, feed in enumerate(feeds):
            np.savez(folder / f"feeds_{index}.npz", **feed)
        case = {"source": trap.source, "exporter": "none", "opset": trap.opset}
        text = json.dumps(case | trap.case, indent=2)
        (folder / "case.json").write_text(text + "\n")


def batch_norm(channels, suffix=""):
    """Weights for BatchNormalization(_, gamma, beta, mean, var)."""
    weights = {f"{name}{suffix}": (channels,) for name in ("gamma", "beta", "mean")}
    return weights | {f"var{suffix}": f32(np.linspace(0.2, 2.0, channels))}
