"""Seeded random graphs, rich in layout operators and in arithmetic on dynamic sizes.

Each step takes a tensor and adds an operator or one of the idioms that exporters write.
"""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import onnx
from graph_builder import GraphBuilder, RejectedError, Size, Tensor, names_read, require
from onnx import TensorProto, helper
from oracle import Feeds

END = 2**63 - 1
MAX_ATTEMPTS = 20

Step = Callable[[GraphBuilder, Tensor], Tensor]
STEPS: dict[Step, int] = {}


def step(weight: int) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        STEPS[function] = weight
        return function

    return register


def any_axis(g: GraphBuilder, x: Tensor) -> int:
    require(x.rank > 0)
    return g.random.randrange(-x.rank if g.opset >= 11 else 0, x.rank)


def unsqueeze(g: GraphBuilder, x: Tensor, *axes: int) -> Tensor:
    return g.listed("Unsqueeze", 13, x, axes=list(axes))


def cut(g: GraphBuilder, x: Tensor, axis: int, start: int, end: int) -> Tensor:
    if g.opset < 10:
        return g.op("Slice", x, starts=[start], ends=[end], axes=[axis])
    return g.op("Slice", x, g.ints([start]), g.ints([end]), g.ints([axis]))


def read_size(g: GraphBuilder, x: Tensor, axis: int) -> Tensor:
    """The size of an axis as a list of one, read from any tensor that has it."""
    size = x.sizes[axis]
    if x.fixed(axis) is not None and g.chance(0.6):
        return g.ints([size[0]])
    x = g.random.choice([x, *(other for other in g.pool if size in other.sizes)])
    axis = x.sizes.index(size)
    if g.opset >= 15 and g.chance(0.4):
        return g.op("Shape", x, start=axis, end=axis + 1)
    shape = g.op("Shape", x)
    if g.chance(0.3):
        return cut(g, shape, 0, axis, axis + 1)
    return unsqueeze(g, g.op("Gather", shape, g.ints(axis)), 0)


def computed_size(g: GraphBuilder, depth: int = 2) -> Tensor:
    if depth == 0 or g.chance(0.4):
        x = g.random.choice(g.pool)
        return read_size(g, x, any_axis(g, x))
    a = computed_size(g, depth - 1)
    op = g.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Neg", "Where", "Floor"])
    if op == "Neg":
        return g.op(op, a)
    if op == "Floor":
        scale = g.constant(g.random.choice([0.5, 1.5, 2, 3]), np.float32)
        scaled = g.op(g.random.choice(["Mul", "Div"]), g.op("Cast", a, to=TensorProto.FLOAT), scale)
        return g.op("Cast", g.op(g.random.choice(["Floor", "Ceil"]), scaled), to=TensorProto.INT64)
    divides = op in ("Div", "Mod")
    b = g.ints([g.random.randint(1, 4)]) if g.chance(0.6) else computed_size(g, depth - 1)
    require(not divides or all(array.all() for array in b.arrays))
    if op == "Where":
        return g.op(op, g.op(g.random.choice(["Less", "Greater", "Equal"]), a, b), a, g.ints([2]))
    return g.op(op, a, b)


def as_scalar(g: GraphBuilder, size: Tensor) -> Tensor:
    return g.listed("Squeeze", 13, size, axes=[0])


def reshape(g: GraphBuilder, x: Tensor, sizes: Sequence[Tensor]) -> Tensor:
    """Reshapes to the sizes, some of which are then written as 0 or -1."""
    require(sizes)
    meant: list[Size] = [tuple(int(array[0]) for array in size.arrays) for size in sizes]
    target = list(sizes)
    allow_zero = g.opset >= 14 and g.chance(0.3)
    for axis, size in enumerate(meant[: x.rank]):
        if not allow_zero and size == x.sizes[axis] and g.chance(0.3):
            target[axis] = g.ints([0])
    if g.chance(0.35):
        target[g.random.randrange(len(target))] = g.ints([-1])
    attributes = {"allowzero": 1} if allow_zero else {}
    y = g.op("Reshape", x, g.op("Concat", *target, axis=0), **attributes)
    # A computed 0 that copies an axis by accident is outside what the optimizer promises.
    require(y.sizes == meant)
    return y


def all_sizes(g: GraphBuilder, x: Tensor) -> list[Tensor]:
    return [read_size(g, x, axis) for axis in range(x.rank)]


@step(12)
def regroup(g: GraphBuilder, x: Tensor) -> Tensor:
    sizes = all_sizes(g, x)
    axis = any_axis(g, x) % x.rank
    kind = g.random.choice(["merge", "merge", "split", "split", "shuffle", "one"])
    if kind == "merge":
        require(axis + 1 < x.rank)
        sizes[axis : axis + 2] = [g.op("Mul", *sizes[axis : axis + 2])]
    elif kind == "split":
        factor = g.ints([g.random.choice([2, 2, 3])])
        parts = [g.op("Div", sizes[axis], factor), factor]
        sizes[axis : axis + 1] = g.random.sample(parts, 2)
    elif kind == "shuffle":
        g.random.shuffle(sizes)
    else:
        sizes.insert(axis, g.ints([1]))
    return reshape(g, x, sizes)


@step(5)
def reshape_like(g: GraphBuilder, x: Tensor) -> Tensor:
    counts = [array.size for array in x.arrays]
    other = g.random.choice([x, *(y for y in g.pool if [a.size for a in y.arrays] == counts)])
    if g.chance(0.6):
        return reshape(g, x, all_sizes(g, other))
    y = g.op("Reshape", x, g.op("Shape", other))
    require(y.sizes == other.sizes)
    return y


@step(10)
def transpose(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank > 1)
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


@step(8)
def change_rank(g: GraphBuilder, x: Tensor) -> Tensor:
    ones = [axis for axis in range(x.rank) if x.fixed(axis) == 1]
    if ones and g.chance(0.6):
        return g.listed("Squeeze", 13, x, axes=[g.random.choice(ones)])
    if g.chance(0.2):
        return g.op("Flatten", x, axis=g.random.randint(0, x.rank))
    return unsqueeze(g, x, g.random.randint(-1 if g.opset >= 11 else 0, x.rank))


@step(5)
def expand(g: GraphBuilder, x: Tensor) -> Tensor:
    if g.chance(0.5):
        x = unsqueeze(g, x, g.random.randint(0, x.rank))
    require(x.rank > 0)
    as_torchscript = g.opset >= 11 and g.chance(0.4)
    keep = g.ints([-1 if as_torchscript else 1])
    sizes = [
        computed_size(g, 1) if x.fixed(axis) == 1 else g.random.choice([keep, size])
        for axis, size in enumerate(all_sizes(g, x))
    ]
    target = g.op("Concat", *sizes, axis=0)
    require(all(array.min() >= -as_torchscript for array in target.arrays))
    if as_torchscript:
        one = helper.make_tensor("one", TensorProto.INT64, [1], [1])
        ones = g.op("ConstantOfShape", g.op("Shape", target), value=one)
        target = g.op("Where", g.op("Equal", target, g.op("Mul", ones, g.ints(-1))), ones, target)
    return g.op("Expand", x, target)


@step(10)
def take_slice(g: GraphBuilder, x: Tensor) -> Tensor:
    axis = any_axis(g, x)
    start = g.random.choice([0, 0, 0, 1, 2, -1, -2])
    end = g.random.choice([END, END, 1, 2, 3, -1, 100])
    if g.opset < 10 or g.chance(0.3):
        return cut(g, x, axis, start, end)
    stride = g.random.choice([1, 1, 1, 1, 2, -1, -2])
    if stride < 0:
        start, end = g.random.choice([-1, END, 2]), g.random.choice([-END, 0, -3])
    bounds = [computed_size(g) if g.chance(0.35) else g.ints([bound]) for bound in (start, end)]
    return g.op("Slice", x, *bounds, g.ints([axis]), g.ints([stride]))


@step(4)
def cut_in_two(g: GraphBuilder, x: Tensor) -> Tensor:
    axis = any_axis(g, x)
    size, middle = x.fixed(axis), g.random.randint(1, 3)
    if not size or size <= middle or g.chance(0.5):
        parts = [cut(g, x, axis, 0, middle), cut(g, x, axis, middle, END)]
    elif g.opset < 13:
        parts = g.ops("Split", 2, x, axis=axis, split=[middle, size - middle])
    else:
        parts = g.ops("Split", 2, x, g.ints([middle, size - middle]), axis=axis)
    g.pool += parts
    if g.chance(0.5):
        parts[1] = g.op("Neg", parts[1])
    return g.op("Concat", *g.random.sample(parts, 2), axis=axis)


@step(6)
def concat(g: GraphBuilder, x: Tensor) -> Tensor:
    axis = any_axis(g, x)

    def others(y: Tensor) -> list[Size]:
        return [size for index, size in enumerate(y.sizes) if index != axis % x.rank]

    fitting = [x, *(y for y in g.pool if y.rank == x.rank and others(y) == others(x))]
    parts = [x, *g.random.choices(fitting, k=g.random.randint(0, 2))]
    return g.op("Concat", *g.random.sample(parts, len(parts)), axis=axis)


def positions(g: GraphBuilder, size: Tensor) -> Tensor:
    start, stride = g.random.choice([(0, 1), (0, 1), (1, 1), (0, 2)])
    return g.op("Range", g.ints(start), as_scalar(g, size), g.ints(stride))


@step(4)
def gather(g: GraphBuilder, x: Tensor) -> Tensor:
    axis = any_axis(g, x)
    if g.chance(0.3):
        return g.op("Gather", x, positions(g, read_size(g, x, axis)), axis=axis)
    return g.op(
        "Gather", x, g.ints(g.random.choice([0, -1, [0], [0, 1], [1, 0], [[0]]])), axis=axis
    )


def pad(g: GraphBuilder, x: Tensor, pads: list[int]) -> Tensor:
    return g.op("Pad", x, pads=pads) if g.opset < 11 else g.op("Pad", x, g.ints(pads))


@step(3)
def pad_or_tile(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank > 0)
    if g.chance(0.4):
        return g.op("Tile", x, g.ints(g.random.choices([1, 1, 2], k=x.rank)))
    return pad(g, x, g.random.choices([0, 0, 0, 1, 2], k=2 * x.rank))


@step(8)
def unary(g: GraphBuilder, x: Tensor) -> Tensor:
    return g.op(
        g.random.choice(["Relu", "Tanh", "Neg", "Abs", "Sigmoid", "Identity", "Dropout"]), x
    )


def constant_operand(g: GraphBuilder, x: Tensor) -> Tensor:
    shape = [x.fixed(axis) or 1 if g.chance(0.4) else 1 for axis in range(x.rank)]
    shape = g.random.choice([[], [], shape, shape[1:], [1, *shape]])
    number = g.random.choice([0, 1, 1, -1, 0.5, 2, None, None])
    return g.weights(*shape) if number is None else g.constant(np.full(shape, number))


@step(14)
def arithmetic(g: GraphBuilder, x: Tensor) -> Tensor:
    op = g.random.choice(["Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max"])
    if op == "Div":
        return g.op(op, x, constant_operand(g, x))
    alike = [y for y in g.pool if y.sizes[-1:] == x.sizes[-1:]]
    other = g.random.choice([x, *alike]) if g.chance(0.45) else constant_operand(g, x)
    return g.op(op, *g.random.sample([x, other], 2))


@step(3)
def cast_and_back(g: GraphBuilder, x: Tensor) -> Tensor:
    y = g.op("Cast", x, to=g.random.choice([TensorProto.FLOAT, TensorProto.DOUBLE]))
    return g.op("CastLike", y, x) if g.opset >= 15 else g.op("Cast", y, to=g.element_type)


def is_small(g: GraphBuilder, x: Tensor) -> Tensor:
    """A comparison that no rounding of `x` can turn."""
    margin = 100 * np.finfo(g.dtype).eps
    require(all(np.all(np.abs(array - 0.3137) > margin) for array in x.arrays))
    return g.op("Less", x, g.constant(0.3137))


@step(4)
def select(g: GraphBuilder, x: Tensor) -> Tensor:
    if g.chance(0.5):
        condition = is_small(g, x)
    elif g.chance(0.5):
        condition = g.op("Less", positions(g, read_size(g, x, any_axis(g, x))), computed_size(g))
    else:
        condition = g.constant(g.chance(0.5), bool)
    if g.chance(0.3):
        condition = g.op("Not", condition)
    return g.op("Where", condition, *g.random.sample([x, constant_operand(g, x)], 2))


@step(3)
def filled(g: GraphBuilder, x: Tensor) -> Tensor:
    value = helper.make_tensor("fill", g.element_type, [1], [g.random.choice([0, 1, 2])])
    fill = g.op("ConstantOfShape", g.op("Shape", g.random.choice([x, *g.pool])), value=value)
    return g.op(g.random.choice(["Add", "Mul", "Sub"]), *g.random.sample([x, fill], 2))


@step(3)
def scale_by_size(g: GraphBuilder, x: Tensor) -> Tensor:
    return g.op("Mul", x, g.op("Cast", computed_size(g, 3), to=g.element_type))


def is_never_empty(x: Tensor) -> bool:
    return all(array.size for array in x.arrays)


@step(3)
def reduce(g: GraphBuilder, x: Tensor) -> Tensor:
    # ONNX Runtime gives odd shapes for a negative axis of an empty tensor.
    axis = any_axis(g, x) if is_never_empty(x) else any_axis(g, x) % x.rank
    op, since = g.random.choice([("ReduceSum", 13), ("ReduceMean", 18), ("ReduceMax", 18)])
    require(all(x.sizes[axis]))
    return g.listed(op, since, x, axes=[axis], keepdims=g.random.randint(0, 1))


@step(2)
def softmax(g: GraphBuilder, x: Tensor) -> Tensor:
    return g.op("Softmax", x, axis=any_axis(g, x))


@step(8)
def product(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank > 0 and all(x.sizes[-1]))
    if x.rank > 1 and g.chance(0.4):
        other = g.random.choice([x, *(y for y in g.pool if y.sizes == x.sizes)])
        if g.opset >= 12 and is_never_empty(x) and g.chance(0.3):
            return g.op("Einsum", x, other, equation="...ik,...jk->...ij")
        swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return g.op("MatMul", x, g.op("Transpose", other, perm=swap))
    width = g.random.choice([1, 2, 4, 6])
    if x.rank == 2 and g.chance(0.4):
        return g.op("Gemm", x, g.weights(width, x.fixed(1)), g.weights(width), transB=1, alpha=0.5)
    y = g.op("MatMul", x, g.weights(x.fixed(-1), width))
    return g.op("Add", y, g.weights(width)) if g.chance(0.5) else y


@step(2)
def feed_forward(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank > 0)
    hidden = g.op("Add", g.op("MatMul", x, g.weights(x.fixed(-1), 6)), g.weights(6))
    hidden = g.op("Relu", hidden) if g.chance(0.5) else gate(g, hidden)
    y = g.op("Add", g.op("MatMul", hidden, g.weights(6, x.fixed(-1))), g.weights(x.fixed(-1)))
    return g.op("Add", x, y)


@step(6)
def convolve(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank in (3, 4) and all(all(size) for size in x.sizes[1:]))
    spatial = x.rank - 2
    kernel = g.random.choices([1, 2, 3], k=spatial)
    pads = [g.random.randrange(size) for size in kernel * 2]
    window = {"strides": g.random.choices([1, 1, 2], k=spatial), "pads": pads}
    if g.chance(0.25):
        x = pad(g, x, [0, 0, *[1] * spatial] * 2)
    elif g.opset >= 11 and g.chance(0.25):
        scales = g.constant([1, 1, *[g.random.choice([1, 2, 2, 1.5])] * spatial], np.float32)
        mode = g.random.choice(["nearest", "linear"])
        x = g.op("Resize", x, g.constant([], np.float32), scales, mode=mode)
    op = g.random.choice(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if op.endswith("Pool"):
        require(all(min(x.sizes[2 + axis]) >= kernel[axis] for axis in range(spatial)))
        rounding = {"ceil_mode": 1} if g.opset >= 10 and g.chance(0.3) else {}
        return g.op(op, x, kernel_shape=kernel, **window, **rounding)
    channels = (2, x.fixed(1)) if op == "Conv" else (x.fixed(1), 2)
    y = g.op(op, x, g.weights(*channels, *kernel), **window)
    if g.chance(0.5):
        statistics = [g.weights(2), g.weights(2), g.weights(2), g.constant([0.5, 2])]
        y = g.op("BatchNormalization", y, *statistics)
    return y


@step(3)
def convolve_in_parallel(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank in (3, 4) and all(all(size) for size in x.sizes[1:]))
    channels, spatial = x.fixed(1), x.rank - 2
    group = g.random.choice([1, channels or 1])
    total = x if g.chance(0.5) else None
    for _ in range(2):
        kernel = g.random.choices([1, 3], k=spatial)
        weight = g.weights(channels, (channels or 0) // group, *kernel)
        y = g.op("Conv", x, weight, group=group, pads=[size // 2 for size in kernel * 2])
        total = g.op("Add", total, y) if total else y
    assert total
    return total


@step(7)
def normalize(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank > 0)
    last, other = x.rank - 1, any_axis(g, x) % x.rank
    axes = g.random.choice([[last], [last], [other], list(range(other, x.rank))])
    if g.chance(0.4):
        x = g.op("Add", x, g.op("Add", g.op("Tanh", x), g.weights(x.fixed(-1) or 1)))
    if g.chance(0.6):
        x = g.op("Sub", x, g.listed("ReduceMean", 18, x, axes=axes))
    square = g.op("Pow", x, g.constant(2)) if g.chance(0.6) else g.op("Mul", x, x)
    variance = g.listed("ReduceMean", 18, square, axes=axes)
    root = g.op("Sqrt", g.op("Add", variance, g.constant(0.1)))
    y = g.op("Div", x, root) if g.chance(0.6) else g.op("Mul", x, g.op("Reciprocal", root))
    y = g.op("Mul", y, g.weights(x.fixed(-1) or 1))
    return g.op("Add", y, g.weights(x.fixed(-1) or 1) if g.chance(0.5) else constant_operand(g, y))


@step(3)
def gate(g: GraphBuilder, x: Tensor) -> Tensor:
    if g.opset >= 11 and g.chance(0.3):
        ramp = g.op("Clip", g.op("Add", x, g.constant(3)), g.constant(0), g.constant(6))
        return g.op("Div", g.op("Mul", x, ramp), g.constant(g.random.choice([6, 5])))
    if g.chance(0.5):
        return g.op("Mul", x, g.op(g.random.choice(["Sigmoid", "HardSigmoid"]), x))
    erf = g.op("Erf", g.op("Div", x, g.constant(math.sqrt(2))))
    return g.op("Mul", g.op("Mul", x, g.op("Add", erf, g.constant(1))), g.constant(0.5))


@step(5)
def attend(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank == 3)
    heads, head_size = g.random.choice([(1, 4), (2, 2), (2, 4)])

    def project(order: list[int]) -> Tensor:
        y = g.op("MatMul", x, g.weights(x.fixed(2), heads * head_size))
        y = g.op("Add", y, g.weights(heads * head_size)) if g.chance(0.7) else y
        y = reshape(g, y, [*all_sizes(g, y)[:2], g.ints([heads]), g.ints([head_size])])
        return g.op("Transpose", y, perm=order)

    scores = g.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
    scores = g.op(g.random.choice(["Mul", "Div"]), scores, g.constant(g.random.choice([0.5, 2])))
    if g.chance(0.5):
        mask = g.listed("ReduceMean", 18, x, axes=[2], keepdims=0)
        scores = g.op("Add", scores, unsqueeze(g, mask, 1, g.random.choice([2, 2, 3])))
    context = g.op("MatMul", g.op("Softmax", scores, axis=3), project([0, 2, 1, 3]))
    context = g.op("Transpose", context, perm=[0, 2, 1, 3])
    return reshape(g, context, [*all_sizes(g, x)[:2], g.ints([heads * head_size])])


@step(1)
def through_sequence(g: GraphBuilder, x: Tensor) -> Tensor:
    require(is_never_empty(x))
    operands = [x.name, g.ints(g.random.choice([1, 2, [1, 1], [1, 3]])).name]
    sequence = f"{operands[1]}_sequence"
    split = helper.make_node("SplitToSequence", operands, [sequence], axis=any_axis(g, x))
    position = g.ints(g.random.choice([0, 1, -1]))
    return g.run([split, helper.make_node("SequenceAt", [sequence, position.name], [""])])[0]


@step(1)
def depend_on_data(g: GraphBuilder, x: Tensor) -> Tensor:
    require(x.rank > 0)
    found = g.op("NonZero", is_small(g, x))
    return g.op("Cast", found, to=g.element_type)


def body_result(g: GraphBuilder, x: Tensor) -> Tensor:
    g.pool.append(x)
    return g.op("Identity", take_step(g, take_step(g, x)))


@step(2)
def branch(g: GraphBuilder, x: Tensor) -> Tensor:
    condition = g.op("Less", computed_size(g, 1), g.ints([g.random.choice([0, 2, 3])]))
    branches = {}
    for name in ("then_branch", "else_branch"):
        with g.scope() as nodes:
            result = body_result(g, x)
        branches[name] = helper.make_graph(nodes, name, [], [result.declared()])
    ranks = {len(graph.output[0].type.tensor_type.shape.dim) for graph in branches.values()}
    require(len(ranks) == 1)
    return g.op("If", condition, **branches)


@step(2)
def repeat(g: GraphBuilder, x: Tensor) -> Tensor:
    with g.scope() as nodes:
        count, go_on = (g.new_tensor([np.array(v)] * g.feed_count) for v in (0, True))
        state = g.new_tensor(x.arrays)
        results = [g.op("Identity", go_on), body_result(g, state)]
    require(results[1].rank == x.rank)
    inputs = [tensor.declared() for tensor in (count, go_on, state)]
    body = helper.make_graph(nodes, "body", inputs, [result.declared() for result in results])
    # One iteration was tried on each feed; a second must not come to use a 0 that copies.
    require(results[1].sizes == x.sizes or all(node.op_type != "Reshape" for node in nodes))
    return g.op("Loop", g.ints(g.random.randint(0, 2)), g.constant(True, bool), x, body=body)


def take_step(g: GraphBuilder, x: Tensor) -> Tensor:
    """The result of the first random step that is valid on `x`."""
    for _ in range(MAX_ATTEMPTS):
        propose = g.random.choices(list(STEPS), list(STEPS.values()))[0]
        node_count, pool = len(g.nodes), list(g.pool)
        with suppress(RejectedError):
            y = propose(g, x)
            require(any(array.size for array in y.arrays))
            g.pool.append(y)
            return y
        del g.nodes[node_count:]
        g.pool = pool
    raise RejectedError


def draft(g: GraphBuilder) -> tuple[onnx.ModelProto, list[Feeds]]:
    choices: list[int | str] = [1, 2, 3, 4, 4, 6, *(["n", "n", "m", "k"] * g.chance(0.85))]
    axes = g.random.choices(choices, k=g.random.randint(2, 4))
    for _ in range(g.random.randint(1, 3)):
        g.input(axes)
        axes[g.random.randrange(len(axes))] = g.random.choice(choices)
    inputs = list(g.pool)
    for _ in range(g.random.randint(3, 12)):
        take_step(g, g.pool[-1] if g.chance(0.8) else g.random.choice(g.pool))
    read = {name for node in g.nodes for name in names_read(node)}
    computed = [x for x in g.pool if x not in inputs]
    outputs = [x for x in computed if x.name not in read or g.chance(0.05)]
    return g.finish(outputs or computed[-1:])


def random_graph(seed: int, dtype: type = np.float32) -> tuple[onnx.ModelProto, list[Feeds]]:
    """A valid model, and feeds on which its dynamic axes are 1, more, and sometimes 0."""
    seeds = random.Random(seed)
    while True:
        with suppress(RejectedError):
            return draft(GraphBuilder(seeds.getrandbits(32), dtype))
