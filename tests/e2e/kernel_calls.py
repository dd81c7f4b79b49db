"""Single nodes with their operands, to run in the executor and in ONNX Runtime."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from oracle import mismatch, open_session

RANDOM = np.random.default_rng(0)
OPSET = 23


def reseed():
    """So that a file's operands do not depend on which files were collected before it."""
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def real(*dims, dtype=np.float32):
    return RANDOM.standard_normal(dims).astype(dtype)


def int32(values):
    return np.array(values, np.int32)


def flags(*dims):
    return RANDOM.integers(0, 2, dims).astype(np.int32)


def codes(*dims):
    return RANDOM.integers(0, 256, dims).astype(np.uint8)


@dataclass
class Call:
    """One node. Input `fed` is fed and the others are weights; None is an omitted input."""

    op: str
    inputs: tuple
    attributes: dict = field(default_factory=dict)
    outputs: tuple = (0,)
    opset: int = OPSET
    fed: int = 0


def call(op, *inputs, outputs=(0,), opset=OPSET, **attributes):
    return Call(op, inputs, attributes, tuple(outputs), opset)


def ms(op, *inputs, **options):
    return call(f"com.microsoft.{op}", *inputs, **options)


def write_model(calls, folder):
    """Writes model.onnx, with the calls side by side, and feeds.npz. Returns the feeds."""
    graph, feeds = helper.make_graph([], "calls", [], []), {}
    for number, node in enumerate(calls):
        names = ["" if x is None else f"in{number}_{i}" for i, x in enumerate(node.inputs)]
        first = feeds[names[node.fed]] = node.inputs[node.fed]
        element = helper.np_dtype_to_tensor_dtype(first.dtype)
        graph.input.append(
            helper.make_tensor_value_info(names[node.fed], element, [None] * first.ndim)
        )
        for name, value in zip(names, node.inputs, strict=True):
            if name and name not in feeds:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        slots = range(max(node.outputs) + 1)
        results = [f"out{number}_{i}" if i in node.outputs else "" for i in slots]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name)
        domain, _, op = node.op.rpartition(".")
        graph.node.append(helper.make_node(op, names, results, domain=domain, **node.attributes))
    opsets = [helper.make_opsetid("", calls[0].opset), helper.make_opsetid("com.microsoft", 1)]
    opsets.append(helper.make_opsetid("ai.onnx.ml", 5 if calls[0].op.endswith("Ensemble") else 3))
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    np.savez(folder / "feeds.npz", **feeds)
    return {name: x.astype(object) if x.dtype.kind == "U" else x for name, x in feeds.items()}


def run_arguments(folder):
    files = [folder / "model.onnx", "--inputs", folder / "feeds.npz"]
    return ["run", *files, "--outputs", folder / "results.npz", "--threads", "3"]


def check_against_onnx_runtime(folder, feeds):
    session = open_session(folder / "model.onnx")
    results = np.load(folder / "results.npz")
    for output, want in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        tolerance = None if want.dtype == np.float16 else 2e-5
        got = results[output.name]
        got = got.astype(object) if got.dtype.kind == "U" else got
        assert mismatch(want, got, tolerance) is None, output.name


def named(*families):
    reseed()
    return [
        pytest.param(node, id=f"{family.__name__}-{number}-{node.op.rpartition('.')[2]}")
        for family in families
        for number, node in enumerate(family())
    ]
