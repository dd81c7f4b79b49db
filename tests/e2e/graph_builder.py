"""Builds a graph one node at a time, running each in ONNX Runtime on several feeds.

A node that fails on a feed is rejected, so whoever proposes nodes need not know all the rules.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from oracle import AS_WRITTEN, Feeds

OPSETS = (9, 11, 12, 13, 14, 15, 17, 18, 20, 21, 23)
MAX_ELEMENTS = 4000
MAX_RANK = 5
MAX_NESTING = 2
MAX_MAGNITUDE = 100

# The size of one axis in each feed.
Size = tuple[int, ...]


class RejectedError(Exception):
    """The proposed nodes are invalid on some feed, or their results are unwieldy."""


def require(condition: object) -> None:
    if not condition:
        raise RejectedError


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    arrays: list[np.ndarray]

    @property
    def rank(self) -> int:
        return self.arrays[0].ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.arrays[0].dtype

    @property
    def sizes(self) -> list[Size]:
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    def fixed(self, axis: int) -> int | None:
        """The size of an axis if it is the same in all feeds."""
        size = self.sizes[axis]
        return size[0] if len(set(size)) == 1 else None

    def declared(self, axes: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        element_type = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element_type, axes or [None] * self.rank)


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)


class GraphBuilder:
    def __init__(self, seed: int, dtype: Any = np.float32) -> None:
        # The type of the inputs and weights, and its number in ONNX.
        self.dtype = np.dtype(dtype)
        self.element_type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.random.choice(OPSETS)
        self.axes: dict[str, Size] = {"n": (2, 3, 1, 4), "m": (5, 1, 2, 3), "k": (3, 2, 4, 1)}
        if self.random.random() < 0.5:
            empty = self.random.choice(list(self.axes))
            self.axes[empty] = (*self.axes[empty][:-1], 0)
        self.feed_count = 4
        self.inputs: list[onnx.ValueInfoProto] = []
        self.initializers: dict[str, onnx.TensorProto] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: dict[str, Tensor] = {}
        # The float tensors that later steps may build on.
        self.pool: list[Tensor] = []
        self._names = 0
        self._nesting = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def new_tensor(self, arrays: list[np.ndarray]) -> Tensor:
        self._names += 1
        tensor = self.tensors[f"t{self._names}"] = Tensor(f"t{self._names}", arrays)
        return tensor

    def input(self, axes: Sequence[int | str]) -> Tensor:
        """A float input. Some of its dynamic axes go without their names."""
        shapes = [
            [self.axes[axis][feed] if isinstance(axis, str) else axis for axis in axes]
            for feed in range(self.feed_count)
        ]
        tensor = self.new_tensor([self._normal(shape) for shape in shapes])
        declared = [None if isinstance(axis, str) and self.chance(0.15) else axis for axis in axes]
        self.inputs.append(tensor.declared(declared))
        self.pool.append(tensor)
        return tensor

    def constant(self, values: Any, dtype: Any = None) -> Tensor:
        array = np.array(values, dtype or self.dtype)
        tensor = self.new_tensor([array] * self.feed_count)
        self.initializers[tensor.name] = numpy_helper.from_array(array, tensor.name)
        return tensor

    def ints(self, values: Any) -> Tensor:
        return self.constant(values, np.int64)

    def weights(self, *shape: int | None) -> Tensor:
        sizes = [size for size in shape if size]
        require(len(sizes) == len(shape) and np.prod(sizes) <= MAX_ELEMENTS)
        return self.constant(self._normal(sizes) / 2)

    def op(self, op: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        return self.ops(op, 1, *inputs, **attributes)[0]

    def ops(self, op: str, count: int, *inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
        names = [tensor.name if tensor else "" for tensor in inputs]
        return self.run([helper.make_node(op, names, [""] * count, **attributes)])

    def listed(self, op: str, since: int, x: Tensor, **attributes: Any) -> Tensor:
        """An operator whose `axes` are an attribute before opset `since` and an input after."""
        if self.opset < since:
            return self.op(op, x, **attributes)
        return self.op(op, x, self.ints(attributes.pop("axes")), **attributes)

    def run(self, nodes: list[onnx.NodeProto]) -> list[Tensor]:
        """Adds the nodes, and names and returns the results of the last."""
        results = [self.new_tensor([]) for _ in nodes[-1].output]
        nodes[-1].output[:] = [result.name for result in results]
        names = dict.fromkeys(name for node in nodes for name in names_read(node))
        operands = [self.tensors[name] for name in names if name in self.tensors]
        outputs = [onnx.ValueInfoProto(name=result.name) for result in results]
        graph = helper.make_graph(nodes, "step", [x.declared() for x in operands], outputs)
        for arrays in self._evaluate(graph, operands):
            for result, array in zip(results, arrays, strict=True):
                require(array.size <= MAX_ELEMENTS and array.ndim <= MAX_RANK)
                require(array.dtype.kind != "f" or np.all(np.abs(array) < MAX_MAGNITUDE))
                result.arrays.append(array)
                require(array.ndim == result.rank)
        self.nodes += nodes
        return results

    @contextmanager
    def scope(self) -> Iterator[list[onnx.NodeProto]]:
        """Takes the nodes that are added meanwhile back out of the graph, and into the list."""
        require(self._nesting < MAX_NESTING)
        self._nesting += 1
        nodes: list[onnx.NodeProto] = []
        node_count, pool, names = len(self.nodes), list(self.pool), set(self.tensors)
        try:
            yield nodes
        finally:
            self._nesting -= 1
            nodes += self.nodes[node_count:]
            del self.nodes[node_count:]
            self.pool = pool
            kept = names | set(self.initializers) | {value.name for value in self.inputs}
            self.tensors = {name: x for name, x in self.tensors.items() if name in kept}

    def finish(self, outputs: list[Tensor]) -> tuple[onnx.ModelProto, list[Feeds]]:
        read = {name for node in self.nodes for name in names_read(node)}
        constants = [tensor for name, tensor in self.initializers.items() if name in read]
        declared = [tensor.declared() for tensor in outputs]
        graph = helper.make_graph(self.nodes, "random", self.inputs, declared, constants)
        feeds = [
            {value.name: self.tensors[value.name].arrays[feed] for value in self.inputs}
            for feed in range(self.feed_count)
        ]
        # ONNX's own inference sees more in the whole graph, and now and then objects.
        self._evaluate(graph, [self.tensors[value.name] for value in self.inputs])
        return self._model(graph), feeds

    def _normal(self, shape: Sequence[int]) -> np.ndarray:
        return self.numbers.standard_normal(shape, np.float32).astype(self.dtype)

    def _model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def _evaluate(self, graph: onnx.GraphProto, operands: list[Tensor]) -> list[list[np.ndarray]]:
        options = ort.SessionOptions()
        options.graph_optimization_level = AS_WRITTEN
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            session = ort.InferenceSession(self._model(graph).SerializeToString(), options)
            feeds = ({x.name: x.arrays[feed] for x in operands} for feed in range(self.feed_count))
            return [session.run(None, feed) for feed in feeds]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise RejectedError from error
