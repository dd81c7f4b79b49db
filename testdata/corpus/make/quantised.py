"""Quantised models: a UNet time embedding written directly in ONNX, and a QDQ BERT."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import hf
import numpy as np
import onnx
from encoders import bert
from harness import Built, case
from inputs import Feed
from onnx import TensorProto, helper, numpy_helper

HALF, WIDTH = 160, 1280
STEP = np.float32(1 / 127)
LOW, HIGH = np.float32(-128 / 127), np.float32(1)


class TimeEmbedding:
    """Quantised sine and cosine inputs, their halves swapped, then a linear layer with int8 weights.

    Every use of a constant gets its own initializer, so the graph holds duplicates.
    """

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self.weight = rng.integers(-128, 128, (WIDTH, 2 * HALF), dtype=np.int8)
        self.zero_point = rng.integers(-6, 7, (WIDTH, 1), dtype=np.int8)
        self.scale = rng.uniform(5e-4, 1.5e-3, (WIDTH, 1)).astype(np.float32)
        self.bias = rng.normal(0, 0.2, (1, WIDTH)).astype(np.float32)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def op(self, op_type: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """Append a node; arrays among its inputs become fresh initializers."""
        name = f"{op_type}_{len(self.nodes)}"
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def swap_halves(self, sine: str, cosine: str) -> str:
        joined = self.op("Concat", sine, cosine, axis=1)
        first, second = (
            self.op("Slice", joined, *(np.array([value], np.int64) for value in (start, end, 1, 1)))
            for start, end in ((0, HALF), (HALF, np.iinfo(np.int64).max))
        )
        return self.op("Concat", second, first, axis=1)

    def reference(self, feed: Feed) -> list[np.ndarray]:
        features = (
            np.round(np.concatenate([feed["cosine_t"], feed["sine_t"]], axis=1) / STEP) * STEP
        )
        weight = (self.weight.astype(np.float32) - self.zero_point) * self.scale
        return [features @ weight.T + self.bias]

    def finish(self) -> Built:
        """Make the last node's result the graph output."""
        self.nodes[-1].output[0] = "embedding"
        graph = helper.make_graph(
            self.nodes,
            "time_embedding",
            [
                helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", HALF])
                for x in ("cosine_t", "sine_t")
            ],
            [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["batch", WIDTH])],
            self.initializers,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
        feeds = []
        for timesteps in ([981], [21, 501, 741], [1, 261]):
            angles = np.outer(timesteps, 10000.0 ** (-np.arange(HALF) / HALF))
            feeds.append(
                {
                    "cosine_t": np.cos(angles).astype(np.float32),
                    "sine_t": np.sin(angles).astype(np.float32),
                }
            )
        return Built(model, feeds, "none", self.reference)


@case("hf5", attention=0)
def time_embedding_qdq() -> Built:
    """Quantised UNet time embedding: QuantizeLinear/DequantizeLinear, duplicate constants, Concat-Slice-Concat"""
    net = TimeEmbedding()

    def fake_quantize(name: str) -> str:
        return net.op(
            "DequantizeLinear", net.op("QuantizeLinear", name, STEP, np.int8(0)), STEP, np.int8(0)
        )

    features = net.swap_halves(fake_quantize("sine_t"), fake_quantize("cosine_t"))
    weight = net.op(
        "DequantizeLinear", net.weight, net.scale.ravel(), net.zero_point.ravel(), axis=0
    )
    net.op("Gemm", features, weight, net.bias.ravel(), transB=1)
    return net.finish()


@case("hf5", attention=0)
def time_embedding_cast_sub_mul() -> Built:
    """Quantised UNet time embedding: int8 weights by Cast-Sub-Mul, duplicate constants, Concat-Slice-Concat"""
    net = TimeEmbedding()
    low, step = LOW.reshape(1, 1), STEP.reshape(1, 1)

    def fake_quantize(name: str) -> str:
        shifted = net.op("Sub", net.op("Clip", name, LOW, HIGH), low)
        return net.op(
            "Add", net.op("Mul", net.op("Round", net.op("Div", shifted, step)), step), low
        )

    features = net.swap_halves(fake_quantize("sine_t"), fake_quantize("cosine_t"))
    centred = net.op(
        "Sub", net.op("Cast", net.weight, to=TensorProto.FLOAT), net.zero_point.astype(np.float32)
    )
    weight = net.op("Transpose", net.op("Mul", centred, net.scale), perm=[1, 0])
    net.op("Add", net.op("MatMul", features, weight), net.bias)
    return net.finish()


@case("hf4", attention=2)
def bert_qdq() -> Built:
    """BertModel with every MatMul and Gemm quantised by onnxruntime quantize_static, QDQ format (transformers 4.52)"""
    from onnxruntime import quantization

    built = bert(**hf.TINY).torchscript(17)
    samples = iter(built.feeds)

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return next(samples, None)

    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "float.onnx"), Path(scratch, "qdq.onnx")
        onnx.save(built.model, source)
        quantization.quantize_static(
            source, target, Calibration(), per_channel=True, op_types_to_quantize=["MatMul", "Gemm"]
        )
        built.model = onnx.load(target)
    built.tolerance = 0.25
    return built
