"""Traps for fusions."""

import numpy as np
from trap import Trap, batch_norm, f32, materialize


def fusion_traps():
    yield Trap(
        "conv_bn_shared_weights",
        "Folding BatchNormalization into one Conv leaves other readers of its weights unchanged.",
        """(float[n,4,4,4] x, float[n,4,4,4] z)
        => (float[n,4,2,2] a, float[n,4,2,2] b, float[n,4,4,4] c) {
            c1 = Conv<group=2>(x, w, bias)
            a = BatchNormalization(c1, gamma1, beta1, mean1, var1)
            c2 = Conv<group=2>(z, w, bias)
            b = BatchNormalization<epsilon=0.3>(c2, gamma2, beta2, mean2, var2)
            c = Conv<group=2, pads=[1,1,1,1]>(x, w, bias)
        }""",
        {"w": (4, 2, 3, 3), "bias": (4,)} | batch_norm(4, "1") | batch_norm(4, "2"),
        wrong={"gamma2, beta2": "gamma1, beta1", "<epsilon=0.3>": ""},
    )
    yield Trap(
        "convtranspose_bn",
        "ConvTranspose weights are [in, out/group, ...]: BatchNormalization scales "
        "axis 1, group by group.",
        """(float[n,4,3,3] x) => (float[n,4,4,4] a, float[n,4,4,4] b) {
            c1 = ConvTranspose(x, w1)
            a = BatchNormalization(c1, gamma1, beta1, mean1, var1)
            c2 = ConvTranspose<group=2>(x, w2)
            b = BatchNormalization(c2, gamma2, beta2, mean2, var2)
        }""",
        {"w1": (4, 4, 2, 2), "w2": (4, 2, 2, 2)} | batch_norm(4, "1") | batch_norm(4, "2"),
        wrong={
            "a = BatchNormalization(c1, gamma1,": """
            axes = Constant<value_ints=[1,2,3]>()  g = Unsqueeze(gamma1, axes)
            by_input = Mul(w1, g)  c3 = ConvTranspose(x, by_input)
            ones = Div(gamma1, gamma1)  a = BatchNormalization(c3, ones,"""
        },
    )
    yield Trap(
        "pad_into_pool",
        "Zero padding is not MaxPool's padding, and AveragePool counts it only with "
        "count_include_pad=1.",
        """(float[n,2,4,4] x) => (float[n,2,4,4] a, float[n,2,4,4] b)
        <int64[8] pads = {0,0,1,1,0,0,1,1}> {
            low = Sub(x, four)
            p1 = Pad(low, pads)
            a = MaxPool<kernel_shape=[3,3]>(p1)
            p2 = Pad(x, pads)
            b = AveragePool<kernel_shape=[3,3]>(p2)
        }""",
        {"four": f32(4)},
        wrong={">(p1)": ", pads=[1,1,1,1]>(low)", ">(p2)": ", pads=[1,1,1,1]>(x)"},
    )
    yield Trap(
        "pad_into_conv",
        "Only constant zero padding can become Conv's pads.",
        """(float[n,2,4,4] x) => (float[n,2,4,4] a, float[n,2,4,4] b)
        <int64[8] pads = {0,0,1,1,0,0,1,1}, float fill = {1.5}> {
            p1 = Pad<mode="reflect">(x, pads)
            a = Conv(p1, w)
            p2 = Pad(x, pads, fill)
            b = Conv(p2, w)
        }""",
        {"w": (2, 2, 3, 3)},
        wrong={f"Conv({p},": "Conv<pads=[1,1,1,1]>(x," for p in ("p1", "p2")},
    )
    yield Trap(
        "layernorm_other_axis",
        "Normalizing over a middle axis alone is not LayerNormalization.",
        """(float[n,4,4] x) => (float[n,4,4] y) <float two = {2}, float eps = {1e-5}> {
            mean = ReduceMean<axes=[1]>(x)
            centred = Sub(x, mean)
            square = Pow(centred, two)
            var = ReduceMean<axes=[1]>(square)
            padded = Add(var, eps)
            std = Sqrt(padded)
            unit = Div(centred, std)
            scaled = Mul(unit, gain)
            y = Add(scaled, shift)
        }""",
        {"gain": (4,), "shift": (4,)},
        wrong={"axes=[1]": "axes=[2]", "<axes=[1]>": "<axes=[1,2]>"},
    )
    yield Trap(
        "layernorm_eps_outside_sqrt",
        "sqrt(var) + eps is not sqrt(var + eps).",
        """(float[n,8] x) => (float[n,8] y) <float two = {2}, float eps = {1e-5}> {
            mean = ReduceMean<axes=[-1]>(x)
            centred = Sub(x, mean)
            square = Pow(centred, two)
            var = ReduceMean<axes=[-1]>(square)
            std = Sqrt(var)
            padded = Add(std, eps)
            unit = Div(centred, padded)
            scaled = Mul(unit, gain)
            y = Add(scaled, shift)
        }""",
        {"gain": (8,), "shift": (8,)},
        feeds=tuple({"x": materialize((n, 8), n) / 1000} for n in (2, 3)),
        wrong={"Add(scaled, shift)": "LayerNormalization(x, gain, shift)"},
    )
    yield Trap(
        "gelu_other_constants",
        "The erf form is GELU only with the constants sqrt(2), 1 and 0.5.",
        """(float[n,16] x) => (float[n,16] a, float[n,16] b, float[n,16] c)
        <float root2 = {1.4142135}, float one = {1}, float half = {0.5},
         float two = {2}, float more = {1.25}, float less = {0.4}> {
            a0 = Div(x, two)  a1 = Erf(a0)  a2 = Add(a1, one)
            a3 = Mul(x, a2)  a = Mul(a3, half)
            z = Neg(x)
            b0 = Div(z, root2)  b1 = Erf(b0)  b2 = Add(b1, more)
            b3 = Mul(z, b2)  b = Mul(b3, half)
            u = Abs(x)
            c0 = Div(u, root2)  c1 = Erf(c0)  c2 = Add(c1, one)
            c3 = Mul(u, c2)  c = Mul(c3, less)
        }""",
        wrong={", two)": ", root2)", ", more)": ", one)", ", less)": ", half)"},
    )
    yield Trap(
        "matmul_rank1",
        "Transposing a vector changes nothing, and MatMul with a vector is not Gemm.",
        """(float[4] v, float[n,4,4] x) => (float[n,4] a, float[n,4] b, float[4] c)
        <float half = {0.5}> {
            vt = Transpose<perm=[0]>(v)
            left = MatMul(vt, x)  a = Mul(left, half)
            xt = Transpose<perm=[0,2,1]>(x)
            b = MatMul(xt, v)
            dot = MatMul(v, w)  c = Add(dot, bias)
        }""",
        {"w": (4, 4), "bias": (4,)},
        wrong={"MatMul(xt, v)": "MatMul(x, v)"},
        breaks={"Add(dot, bias)": "Gemm(v, w, bias)"},
    )
    yield Trap(
        "matmul_scale_not_alpha",
        "A per-column or integer scale cannot become FusedMatMul's alpha.",
        """(float[n,4] x, float[4,3] z, int32[n,2] i, int32[2,2] j)
        => (float[n,3] a, int32[n,2] b)
        <float[3] scales = {0.5,2,-1}, int32 three = {3}> {
            dot = MatMul(x, z)
            a = Mul(dot, scales)
            thirds = Div(i, three)
            b = MatMul(thirds, j)
        }""",
        feeds=tuple(
            {
                "i": np.arange(2 * n, dtype=np.int32).reshape(n, 2) * 5 - 7,
                "j": np.array([[4, -5], [7, n]], np.int32),
            }
            for n in (2, 3)
        ),
        wrong={
            "{0.5,2,-1}": "{0.5,0.5,0.5}",
            "b = MatMul(thirds, j)": "ij = MatMul(i, j)  b = Div(ij, three)",
        },
    )
    yield Trap(
        "reshape_matmul_not_batch_merge",
        "Reshape-MatMul-Reshape is one MatMul only if the Reshapes merge and restore "
        "batch axes; equal outer shapes do not prove it.",
        """(float[2,2,8] x, float[2,8,2] z, float[2,2,3,3] p, float[2,3,3] q)
        => (float[2,2,2] a, float[2,2,3,3] b)
        <int64[3] rows = {8,1,4}, int64[3] columns = {8,4,1}, int64[3] cube = {2,2,2},
         int64[4] per_row = {2,1,3,3}, int64[4] whole = {2,2,3,3}> {
            x1 = Reshape(x, rows)
            z1 = Reshape(z, columns)
            xz = MatMul(x1, z1)
            a = Reshape(xz, cube)
            p1 = Reshape(p, whole)
            q1 = Reshape(q, per_row)
            pq = MatMul(p1, q1)
            b = Reshape(pq, whole)
        }""",
        wrong={"Reshape(xz, cube)": "MatMul(x, z)", "Reshape(pq, whole)": "MatMul(p, q)"},
    )
