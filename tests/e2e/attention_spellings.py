"""Seeded attention blocks that cross the ways in which models and exporters spell each part."""

import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

HEADS, SIZE = 4, 8
WIDTH = HEADS * SIZE
END = 2**62
CAUSAL_MASKS = ["causal", "padded_causal", "summed", "window"]
MASKS = [
    "none",
    "padding",
    "matrix",
    "per_head",
    "select",
    "twice",
    "multiply",
    "megatron",
    "clamp",
]
MASKS += CAUSAL_MASKS


@dataclass(frozen=True)
class Spelling:
    opset: int
    dtype: type
    projection: str
    key_heads: int
    value_size: int
    memory: str
    rotary: str
    scale: str
    product: str
    mask: str
    fill: float
    guard: bool
    cap: float = 0

    @staticmethod
    def draw(seed):
        pick = random.Random(seed).choice
        dtype = pick([np.float32] * 5 + [np.float16])
        projection = pick(["separate", "separate", "flattened", "split", "stacked", "interleaved"])
        apart = projection in ("separate", "flattened")
        memory = pick(["self", "cache", "cross"] if apart else ["self", "cache"])
        mask = pick(MASKS)
        # Where and Add agree on a fill only if it swallows the scores; float16's lowest does not.
        fills = [float(np.finfo(np.float32).min), -np.inf] if dtype is np.float32 else []
        fill = -1e4 if mask in ("multiply", "megatron", "clamp") else pick([*fills, -1e4])
        return Spelling(
            opset=pick([13, 14, 18, 23]),
            dtype=dtype,
            projection=projection,
            key_heads=pick([HEADS, 2, 1]) if apart else HEADS,
            value_size=pick([SIZE, SIZE, 6]) if apart else SIZE,
            memory=memory,
            rotary=pick(["none", "none", "halves", "neighbours"]) if memory != "cross" else "none",
            scale=pick(["query", "both", "scores", "shape"]),
            product=pick(["heads", "einsum"] + (["folded", "swapped"] * (mask != "twice"))),
            mask="none" if mask in CAUSAL_MASKS and memory == "cross" else mask,
            fill=fill,
            guard=fill == -np.inf or pick([False, False, True]),
        )


class Block:
    """`model` is the graph, and feeds() its inputs. Batch row 1 is left-padded, and 2 is empty."""

    def __init__(self, spelling):
        self.spelling = spelling
        self.numbers = np.random.default_rng(0)
        self.nodes, self.weights, self.inputs, self.outputs = [], [], {}, {}
        self._output("y", self._attend(*self._operands()), ["batch", "seq", None])
        graph = helper.make_graph(
            self.nodes, "block", self._declare(self.inputs), self._declare(self.outputs)
        )
        graph.initializer.extend(self.weights)
        opsets = [helper.make_opsetid("", spelling.opset)]
        self.model = helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def feeds(self, *sizes):
        """For each (batch, seq, past). More than 128 queries take other branches."""
        for batch, seq, past in sizes or [
            (3, 5, 4),
            (1, 3, 0),
            (2, 1, 6),
            (3, 131, 2),
            (1, 260, 3),
        ]:
            keys = {"self": seq, "cache": past + seq, "cross": 7}[self.spelling.memory]
            named = {"batch": batch, "seq": seq, "past": past, self._keys: keys}
            feed = {
                name: self.numbers.standard_normal([named.get(axis, axis) for axis in axes])
                for name, axes in self.inputs.items()
            }
            if "keep" in feed:
                feed["keep"][:] = 1
                # Scores that a fill of -10000 has lowered keep three digits, and among many some
                # would round the other way. So there every query keeps a key.
                if seq > 128 and self.spelling.fill == -1e4:
                    feed["keep"][1:, 2:9] = 0
                else:
                    feed["keep"][1:2, :2] = feed["keep"][2:] = 0
            if "matrix" in feed:
                feed["matrix"] = np.tri(seq, keys, keys - seq)[None, None].repeat(batch, 0)
            yield {name: array.astype(self.spelling.dtype) for name, array in feed.items()}

    @property
    def _keys(self):
        return "seq" if self.spelling.memory == "self" else "keys"

    @property
    def _type(self):
        return helper.np_dtype_to_tensor_dtype(np.dtype(self.spelling.dtype))

    def _declare(self, ports):
        return [helper.make_tensor_value_info(n, self._type, axes) for n, axes in ports.items()]

    def _input(self, name, axes):
        self.inputs[name] = axes
        return name

    def _output(self, name, value, axes):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs[name] = axes

    def _value(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(self.spelling.dtype if array.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, op, *operands, results=1, **attributes):
        names = [f"v{len(self.nodes)}_{index}" for index in range(results)]
        self.nodes.append(helper.make_node(op, map(self._value, operands), names, **attributes))
        return names if results > 1 else names[0]

    def _size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), axis)

    def _reshape(self, x, *sizes):
        parts = [self.op("Unsqueeze", size, [0]) for size in sizes]
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0))

    def _linear(self, x, width):
        weight = self.numbers.standard_normal((WIDTH, width)) / 5
        bias = self.numbers.standard_normal(width) / 5
        if self.spelling.projection != "flattened":
            return self.op("Add", bias, self.op("MatMul", x, weight))
        rows = self.op("Gemm", self.op("Reshape", x, [-1, WIDTH]), weight.T, bias, transB=1)
        return self._reshape(rows, self._size(x, 0), self._size(x, 1), width)

    def _by_head(self, x, size=SIZE):
        return self.op("Transpose", self.op("Reshape", x, [0, 0, -1, size]), perm=[0, 2, 1, 3])

    def _project(self):
        s, x = self.spelling, self._input("x", ["batch", "seq", WIDTH])
        if s.projection in ("separate", "flattened"):
            source = self._input("other", ["batch", "keys", WIDTH]) if s.memory == "cross" else x
            sides = [
                (x, HEADS, SIZE),
                (source, s.key_heads, SIZE),
                (source, s.key_heads, s.value_size),
            ]
            return [self._by_head(self._linear(rows, n * size), size) for rows, n, size in sides]
        packed = self._linear(x, 3 * WIDTH)
        if s.projection == "split":
            parts = self.op("Split", packed, [WIDTH] * 3, axis=2, results=3)
            return [self._by_head(part) for part in parts]
        if s.projection == "interleaved":
            return self.op("Split", self._by_head(packed, 3 * SIZE), [SIZE] * 3, axis=3, results=3)
        stack = self.op("Reshape", packed, [0, 0, 3, HEADS, SIZE])
        stack = self.op("Transpose", stack, perm=[2, 0, 3, 1, 4])
        return [self.op("Gather", stack, index) for index in range(3)]

    def _rotate(self, x):
        angles = self._input("angles", ["batch", "seq", SIZE // 2])
        angles = self.op("Unsqueeze", angles, [1])
        if self.spelling.rotary == "halves":
            angles = self.op("Concat", angles, angles, axis=-1)
            a, b = self.op("Split", x, [SIZE // 2] * 2, axis=-1, results=2)
            turned = self.op("Concat", self.op("Neg", b), a, axis=-1)
        else:
            angles = self.op("Tile", self.op("Unsqueeze", angles, [-1]), [1, 1, 1, 1, 2])
            angles = self.op("Reshape", angles, [0, 0, 0, SIZE])
            a, b = (self.op("Slice", x, [start], [END], [3], [2]) for start in (0, 1))
            parts = [self.op("Unsqueeze", part, [-1]) for part in (self.op("Neg", b), a)]
            turned = self.op("Reshape", self.op("Concat", *parts, axis=-1), [0, 0, 0, SIZE])
        straight = self.op("Mul", x, self.op("Cos", angles))
        return self.op("Add", straight, self.op("Mul", turned, self.op("Sin", angles)))

    def _remember_and_repeat(self, x, name):
        heads = self.spelling.key_heads
        size = self.spelling.value_size if name == "value" else SIZE
        if self.spelling.memory == "cache":
            past = self._input(f"past_{name}", ["batch", heads, "past", size])
            x = self.op("Concat", past, x, axis=-2)
            self._output(f"present_{name}", x, ["batch", heads, "keys", size])
        copies = self.op("Expand", self.op("Unsqueeze", x, [2]), [1, 1, HEADS // heads, 1, 1])
        return self._reshape(copies, self._size(x, 0), HEADS, self._size(x, 2), size)

    def _operands(self):
        q, k, v = self._project()
        if self.spelling.rotary != "none":
            q, k = self._rotate(q), self._rotate(k)
        return q, self._remember_and_repeat(k, "key"), self._remember_and_repeat(v, "value")

    def _multiply(self, a, b, *, transpose_b):
        """[batch, heads, rows, columns] on all sides."""
        product = self.spelling.product
        if product == "einsum":
            return self.op("Einsum", a, b, equation=f"bhij,bh{'kj' if transpose_b else 'jk'}->bhik")
        if transpose_b:
            b = self.op("Transpose", b, perm=[0, 1, 3, 2])
        if product == "swapped":
            a, b = (self.op("Transpose", x, perm=[0, 1, 3, 2]) for x in (a, b))
            return self.op("Transpose", self.op("MatMul", b, a), perm=[0, 1, 3, 2])
        if product == "heads":
            return self.op("MatMul", a, b)
        flat = [self._reshape(x, -1, self._size(x, 2), self._size(x, 3)) for x in (a, b)]
        sizes = self._size(a, 0), HEADS, self._size(a, 2), self._size(b, 3)
        return self._reshape(self.op("MatMul", *flat), *sizes)

    def _scores(self, q, k):
        scale = self.spelling.scale
        if scale in ("query", "both"):
            q = self.op("Mul", q, 0.6)
        if scale == "both":
            k = self.op("Div", k, 1.7)
        scores = self._multiply(q, k, transpose_b=True)
        if scale == "shape":
            size = self.op("Cast", self._size(q, -1), to=self._type)
            return self.op("Div", scores, self.op("Sqrt", size))
        return self.op("Mul", 0.3, scores) if scale == "scores" else scores

    def _keep(self, element_type):
        keep = self.op("Unsqueeze", self._input("keep", ["batch", self._keys]), [1, 2])
        return self.op("Cast", keep, to=element_type)

    def _masked(self, scores):
        mask, fill = self.spelling.mask, self.spelling.fill
        if mask in ("matrix", "per_head"):
            axes = [HEADS, 1, self._keys] if mask == "per_head" else ["seq", self._keys]
            return self.op("Add", self._input("bias", axes), scores)
        if mask in CAUSAL_MASKS:
            return self._causally_masked(scores)
        if mask == "none":
            return scores
        if mask in ("multiply", "megatron"):
            axes = ["batch", 1, "seq", self._keys]
            keep = self._keep(self._type) if mask == "multiply" else self._input("matrix", axes)
            term = self.op("Mul", self.op("Sub", 1.0, keep), fill)
            return self.op("Add", self.op("Mul", scores, keep), term)
        keep = self._keep(TensorProto.BOOL)
        if mask in ("select", "twice"):
            return self.op("Where", keep, scores, fill)
        masked = self.op("Add", scores, self.op("Where", keep, 0.0, fill))
        return self.op("Max", masked, fill) if mask == "clamp" else masked

    def _causally_masked(self, scores):
        mask, fill = self.spelling.mask, self.spelling.fill
        rows, columns = self._size(scores, 2), self._size(scores, 3)
        own = self.op("Unsqueeze", self.op("Range", self.op("Sub", columns, rows), columns, 1), [1])
        keys = self.op("Range", 0, columns, 1)
        hidden = self.op("Less", own, keys)
        if mask == "causal":
            return self.op("Where", hidden, fill, scores)
        padding = self.op("Not", self._keep(TensorProto.BOOL))
        if mask == "summed":
            terms = [self.op("Where", part, fill, 0.0) for part in (hidden, padding)]
            return self.op("Add", scores, self.op("Add", *terms))
        if mask == "window":
            hidden = self.op("Or", hidden, self.op("Less", keys, self.op("Sub", own, 600)))
        return self.op("Add", scores, self.op("Where", self.op("Or", hidden, padding), fill, 0.0))

    def _attend(self, q, k, v):
        scores = self._scores(q, k)
        if cap := self.spelling.cap:
            scores = self.op("Mul", self.op("Tanh", self.op("Div", scores, cap)), cap)
        weights = self.op("Softmax", self._masked(scores), axis=-1)
        if self.spelling.mask == "twice":
            weights = self.op("Where", self._keep(TensorProto.BOOL), weights, 0.0)
        elif self.spelling.guard:
            weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        context = self._multiply(weights, v, transpose_b=False)
        return self.op("Reshape", self.op("Transpose", context, perm=[0, 2, 1, 3]), [0, 0, -1])
