"""Traps for folding and merging."""

import numpy as np
from trap import Trap, f32, i64

INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)


def folding_traps():
    yield Trap(
        "random_ops",
        "Random ops are neither folded nor merged.",
        """(float[n,4] x) => (float[n,4] y) {
            a = RandomUniform<shape=[4]>()
            b = RandomUniform<shape=[4]>()
            c = RandomNormalLike(w)
            d = RandomNormalLike(w)
            y = Sum(x, a, b, c, d)
        }""",
        {"w": (4,)},
        case={"run": False, "keep_ops": {"RandomUniform": 2, "RandomNormalLike": 2}},
    )
    yield Trap(
        "dropout_training",
        "Dropout in training mode is random: it is not removed, folded or merged.",
        """(float[n,8] x) => (float[n,8] y) <float ratio = {0.5}, bool on = {1}> {
            a = Dropout(x, ratio, on)
            b = Dropout(x, ratio, on)
            c = Dropout(w, ratio, on)
            y = Sum(a, b, c)
        }""",
        {"w": (8,)},
        case={"run": False, "keep_ops": {"Dropout": 3}},
    )
    yield Trap(
        "cse_attributes",
        "Nodes that differ only in an attribute or in operand order are not merged.",
        """(float[n,4] x) => (float[n,32] y) {
            a = LeakyRelu<alpha=0.1>(x)
            b = LeakyRelu<alpha=0.7>(x)
            c = Softmax<axis=0>(x)
            d = Softmax(x)
            dims = Shape(x)
            e = ConstantOfShape<value=float[1] {2}>(dims)
            f = ConstantOfShape<value=float[1] {3}>(dims)
            g = Sub(a, c)
            h = Sub(c, a)
            y = Concat<axis=1>(a, b, c, d, e, f, g, h)
        }""",
        wrong={
            "alpha=0.7": "alpha=0.1",
            "Softmax(x)": "Identity(c)",
            "{3}": "{2}",
            "Sub(c, a)": "Identity(g)",
        },
    )
    yield Trap(
        "cse_output_count",
        "Split's number of outputs sets its result, even when some are unused.",
        """(float[n,12] x) => (float[n,6] half, float[n,4] third) {
            a0, a1 = Split<axis=1>(x)
            b0, b1, b2 = Split<axis=1>(x)
            half = Sub(a0, a1)
            third = Sub(b0, b1)
        }""",
        wrong={"Sub(b0, b1)": "Sub(a0, a1)", "b0, b1, b2": "b0, b1"},
        opset=13,
    )
    yield Trap(
        "constants_same_bytes",
        "Constants with equal bytes but another type or shape are not shared.",
        """(float[3,3] x, int32[n] i)
        => (float[3,3] a, float[3] b, float[1,3] c, float[3,3] d, int32[n] e) {
            rows = Add(x, column)
            a = Mul(rows, row)
            b = Gather(x, scalar)
            c = Gather(x, vector)
            d = Add(x, real)
            e = Add(i, bits)
        }""",
        {
            "column": f32([[1], [2], [4]]),
            "row": f32([[1, 2, 4]]),
            "scalar": i64(1),
            "vector": i64([1]),
            "real": f32([2]),
            "bits": f32([2]).view(np.int32),
        },
        feeds=tuple({"i": np.arange(n, dtype=np.int32)} for n in (2, 3)),
        wrong={"(rows, row)": "(rows, column)", "(x, vector)": "(x, scalar)"},
        breaks={"(i, bits)": "(i, real)"},
    )
    yield Trap(
        "size_fill_expand_tile",
        "ConstantOfShape, Expand and Tile are not folded into 1 MiB constants.",
        """(float[n,512] x) => (float[n,512] a, float[n,512] b, float[n,512] c)
        <int64[2] dims = {512,512}, int64[2] repeats = {128,128}> {
            filled = ConstantOfShape<value=float[1] {0.03125}>(dims)
            expanded = Expand(row, dims)
            tiled = Tile(block, repeats)
            a = MatMul(x, filled)
            b = MatMul(x, expanded)
            c = MatMul(x, tiled)
        }""",
        {
            "row": f32(np.linspace(-0.1, 0.1, 512)),
            "block": f32(np.linspace(-0.1, 0.1, 16).reshape(4, 4)),
        },
        case={"max_bytes": 32768},
    )
    yield Trap(
        "size_dequantize",
        "Quantized weights stay quantized: DequantizeLinear is not folded.",
        """(float[n,64] x) => (float[n,96] y) <float scale = {0.002}, int8 zero = {3}> {
            w = DequantizeLinear(packed, scale, zero)
            y = MatMul(x, w)
        }""",
        {"packed": (np.arange(64 * 96) * 37 % 251).astype(np.int8).reshape(64, 96)},
        case={"max_bytes": 12288, "keep_ops": {"DequantizeLinear": 1}},
    )
    yield Trap(
        "neutral_operand_broadcasts",
        "x*1 and x+0 stay when the constant widens x; 0-x and 1/x are not x.",
        """(float[n,1] x) => (float[n,3] a, float[1,n,1] b, float[n,1] c, float[n,1] d)
        <float[3] ones = {1,1,1}, float[1,1,1] zeros = {0}, float zero = {0},
         float one = {1}> {
            wide = Mul(x, ones)  a = Tanh(wide)
            deep = Add(x, zeros)  b = Tanh(deep)
            minus = Sub(zero, x)  c = Tanh(minus)
            over = Div(one, x)  d = Tanh(over)
        }""",
        wrong={f"Tanh({v})": "Tanh(x)" for v in ("wide", "deep", "minus", "over")},
    )
    yield Trap(
        "cast_chain_loses_precision",
        "A Cast through a narrower type is not skipped.",
        """(float[n] x, int64[n] i)
        => (float[n] a, float[n] b, float[n] c, int64[n] d) {
            whole = Cast<to=6>(x)
            a = Cast<to=1>(whole)
            flag = Cast<to=9>(x)
            b = Cast<to=1>(flag)
            half = Cast<to=10>(x)
            c = Cast<to=1>(half)
            byte = Cast<to=2>(i)
            d = Cast<to=7>(byte)
        }""",
        feeds=(
            {"x": f32([0.6, -2.7, 2049]), "i": i64([300, -1, 7])},
            {"x": f32([-0.4, 1.5, 4102, 0]), "i": i64([256, 1000, -129, 0])},
        ),
        wrong={
            "(whole)": "(x)",
            "(flag)": "(x)",
            "(half)": "(x)",
            "(byte)": "(i)",
        },
    )
    yield Trap(
        "integer_div_mod",
        "Integer Div truncates toward zero, Mod takes the divisor's sign (the "
        "dividend's with fmod=1), and (i/2)*2 is not i.",
        """(int64[n,1] i) => (int64[n,4] a, int64[n,4] b, int64[n,4] c, int64[n,1] d)
        <int64[4] top = {-7,7,-8,11}, int64[4] low = {3,-3,-3,4}, int64 two = {2},
         int64[4] floored = {-3,-3,2,2}> {
            quotient = Div(top, low)  a = Add(i, quotient)
            modulus = Mod(top, low)  b = Add(i, modulus)
            rest = Mod<fmod=1>(top, low)  c = Add(i, rest)
            halved = Div(i, two)  d = Mul(halved, two)
        }""",
        feeds=({"i": i64([[5], [-3]])}, {"i": i64([[-9], [4], [1]])}),
        wrong={
            "Div(top, low)": "Identity(floored)",
            "(i, modulus)": "(i, rest)",
            "Mul(halved, two)": "Identity(i)",
        },
    )
    yield Trap(
        "slice_steps_and_limits",
        "A reversing or strided Slice is not a no-op, stacked Slices compose, and "
        "INT64 limits do not overflow.",
        """(float[n,8] x)
        => (float[n,8] a, float[n,4] b, float[n,?] c, float[n,8] d) {
            flipped = Slice(x, last, lowest, one, last)  a = Tanh(flipped)
            strided = Slice(x, zero, highest, one, two)  b = Tanh(strided)
            tail = Slice(x, one, highest, one, two)
            nested = Slice(tail, one, highest, one, two)  c = Tanh(nested)
            w_flipped = Slice(w, last, lowest, zero, last)  d = Add(x, w_flipped)
        }""",
        {"w": (8,), "zero": i64([0]), "one": i64([1]), "two": i64([2])}
        | {"last": i64([-1]), "lowest": i64([INT64_MIN]), "highest": i64([INT64_MAX])},
        wrong={
            "Tanh(flipped)": "Tanh(x)",
            "Tanh(strided)": "Tanh(x)",
            "Slice(tail, one,": "Slice(x, two,",
            "(x, w_flipped)": "(x, w)",
        },
    )
    yield Trap(
        "softmax_before_opset13",
        "Before opset 13 Softmax normalizes over all axes from `axis` (default 1) on.",
        """(float[n,3,4] x) => (float[n,3,4] a, float[n,3,4] b) {
            t = Transpose<perm=[0,2,1]>(x)
            s = Softmax<axis=2>(t)
            a = Transpose<perm=[0,2,1]>(s)
            folded = Softmax(w)
            b = Add(x, folded)
        }""",
        {"w": (1, 3, 4)},
        wrong={
            "Transpose<perm=[0,2,1]>(s)": "Softmax<axis=1>(x)",
            "Softmax(w)": "Softmax<axis=2>(w)",
        },
        opset=11,
        ir=6,
    )
