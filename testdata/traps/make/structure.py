"""Traps in the structure of a graph."""

import numpy as np
from onnx import helper
from trap import Trap, batch_norm, f32


def add_metadata(model):
    helper.set_model_props(model, {"labels": "cat,dog", "stride": "32", "empty": ""})
    model.doc_string = "A model whose users read its metadata."
    model.model_version = 7
    model.graph.input[0].doc_string = "features"
    model.graph.output[0].doc_string = "scores"


def structure_traps():
    yield Trap(
        "identity_at_boundary",
        "Every output keeps its name when Identity joins it to an input, a constant "
        "or another output, and an unused input stays.",
        """(float[n,4] x, float[n] unused)
        => (float[n,4] echo, float[n,4] a, float[n,4] b, float[n,4] c, float[4] k) {
            echo = Identity(x)
            a = Relu(x)
            b = Identity(a)
            c = Identity(a)
            k = Identity(w)
        }""",
        {"w": (4,)},
        breaks={"echo = Identity(x)": "", "b = Identity(a)": "", "k = Identity(w)": ""},
    )
    yield Trap(
        "intermediate_is_output",
        "A value inside a fusable pattern that is also a graph output keeps its value.",
        """(float[n,2,4,4] x, float[n,4] z)
        => (float[n,3,4,4] conv, float[n,3,4,4] norm, float[n,4] dot, float[n,4] dense,
            float[n,8] inner, float[n,12] outer, float[4,n] t, float[n,4] back) {
            conv = Conv(x, w)
            norm = BatchNormalization(conv, gamma, beta, mean, var)
            dot = MatMul(z, u)
            dense = Add(dot, b)
            inner = Concat<axis=1>(z, z)
            outer = Concat<axis=1>(inner, z)
            t = Transpose(z)
            t2 = Transpose(t)
            back = Relu(t2)
        }""",
        {"w": (3, 2, 1, 1), "u": (4, 4), "b": (4,)} | batch_norm(3),
        wrong={"MatMul(z, u)": "Gemm(z, u, b)"},
    )
    yield Trap(
        "intermediate_has_second_reader",
        "A second reader of a value inside a fusable pattern sees the unfused value.",
        """(float[n,2,4,4] x, float[n,4] z) => (float[n,2,4,4] y, float[n,4] s)
        <int64[8] pads = {0,0,1,1,0,0,1,1}> {
            p = Pad(x, pads)
            conv = Conv(p, w)
            norm = BatchNormalization(conv, gamma, beta, mean, var)
            pool = MaxPool<kernel_shape=[3,3]>(p)
            y = Sum(norm, conv, pool)
            dot = MatMul(z, u)
            dense = Add(dot, b)
            s = Mul(dense, dot)
        }""",
        {"w": (2, 2, 3, 3), "u": (4, 4), "b": (4,)} | batch_norm(2),
        wrong={"(norm, conv,": "(norm, norm,", "(dense, dot)": "(dense, dense)"},
    )
    yield Trap(
        "initializer_overridable",
        "From IR 4 an initializer that is also an input is a default, not a constant.",
        """(float[n,4] x, float gain, float[4] offset) => (float[n,4] y)
        <float gain = {1}, float[4] offset = {0,0,0,0}, float one = {1}> {
            scaled = Mul(x, gain)
            negated = Neg(offset)
            y = Add(scaled, negated)
        }""",
        feeds=({}, {"gain": f32(-3), "offset": (4,)}),
        wrong={"Mul(x, gain)": "Mul(x, one)", "Add(scaled, negated)": "Sum(scaled)"},
    )
    yield Trap(
        "initializer_ir3",
        "IR 3 lists every initializer as an input: after folding, the model is valid "
        "for its IR version and x is still the only input to feed.",
        """(float[n,4] x, float[3,4] w, float[3] b, float[3] c) => (float[n,3] y) {
            wt = Transpose(w)
            bias = Add(b, c)
            dot = MatMul(x, wt)
            y = Add(dot, bias)
        }""",
        {"w": (3, 4), "b": (3,), "c": (3,)},
        breaks={"float[3] c)": "float[3] c, float[3] left_behind)"},
        opset=8,
        ir=3,
    )
    yield Trap(
        "subgraph_reads_outer_names",
        "Values read only inside a nested If stay alive and follow every renaming.",
        """(float[n,4] x, bool p, bool q) => (float[n,4] y, float[n,4] first) {
            alias = Identity(x)
            first = Tanh(x)
            twin = Tanh(x)
            folded = Neg(w)
            y = If(p) <
                then_branch = a () => (float[n,4] ya) { ya = Add(alias, folded) },
                else_branch = b () => (float[n,4] yb) {
                    yb = If(q) <
                        then_branch = c () => (float[n,4] yc) { yc = Mul(twin, u) },
                        else_branch = d () => (float[n,4] yd) { yd = Identity(twin) }>
                }>
        }""",
        {"w": (4,), "u": (4,)},
        feeds=tuple({"p": np.array(p), "q": np.array(True)} for p in (True, False)),
        breaks={"alias = Identity(x)": "", "twin = Tanh(x)": ""},
    )
    yield Trap(
        "if_constant_condition",
        "Inlined If branches bring their initializers, and equal local names of "
        "different branches stay apart.",
        """(float[n,2] x) => (float[n,2] y, float[2] k)
        <bool yes = {1}, bool no = {0}> {
            first = If(yes) <
                then_branch = a () => (float[n,2] r) <float[2] w = {2,3}> {
                    t = Mul(x, w)  r = Neg(t) },
                else_branch = b () => (float[n,2] r) { r = Abs(x) }>
            y, k = If(no) <
                then_branch = c () => (float[n,2] r, float[2] s) {
                    r = Abs(first)  s = Constant<value_floats=[0.0,0.0]>() },
                else_branch = d () => (float[n,2] r, float[2] s) <float[2] w = {5,7}> {
                    t = Add(first, w)  r = Neg(t)
                    s = Constant<value_floats=[4.0,6.0]>() }>
        }""",
        wrong={"w = {5,7}": "w = {2,3}"},
    )
    yield Trap(
        "custom_domain_ops",
        "Ops of an unknown domain are never removed, folded or merged, even when "
        "named like standard ops.",
        """(float[n,4] x) => (float[n,4] y) {
            a = example.vendor.Identity(x)
            b = example.vendor.Neg(w)
            c = example.vendor.NextState<mode="fast">(x)
            d = example.vendor.NextState<mode="fast">(x)
            y = Sum(a, b, c, d)
        }""",
        {"w": (4,)},
        case={"run": False, "keep_ops": {"Identity": 1, "Neg": 1, "NextState": 2}},
        domains=("example.vendor",),
    )
    yield Trap(
        "omitted_optional_inputs",
        "An empty input name holds its position, in folding and in CSE.",
        """(float[1,1,n,4] x)
        => (float[1,1,n,4] a, float[1,1,n,4] b, float[1,1,n,4] c, float[1,1,?,8] d)
        <float bound = {0.25}, float[4] scales = {1,1,2,2}> {
            a = Clip(x, "", bound)
            b = Clip(x, bound)
            capped = Clip(w, "", bound)
            c = Add(x, capped)
            d = Resize(x, "", scales)
        }""",
        {"w": (4,)},
        wrong={'Clip(x, "", ': "Clip(x, ", 'Clip(w, "", ': "Clip(w, "},
        breaks={'Resize(x, "", ': "Resize(x, "},
    )
    yield Trap(
        "metadata_kept",
        "metadata_props, model_version and the doc strings of the model, its inputs "
        "and its outputs are kept.",
        """(float[n,4] x) => (float[n,2] y) {
            dot = MatMul(x, w)
            dense = Add(dot, b)
            y = Identity(dense)
        }""",
        {"w": (4, 2), "b": (2,)},
        edit=add_metadata,
    )
