"""Write the traps: tiny valid models that tempt an optimizer into a wrong rewrite.

Each trap lists its tempting rewrites as text substitutions (`wrong`, `breaks`).
Writing a trap applies each one and asserts that the feeds expose it.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

# Sizes of the named dimensions in feeds_0 and feeds_1.
SIZES = ({"n": 2, "m": 5, "seq": 6}, {"n": 3, "m": 7, "seq": 9})
VISIBLE = 0.05  # a wrong rewrite must move some output by at least this much
INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)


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


def attention(
    name,
    source,
    *,
    inputs="",
    outputs="",
    mask="masked = Identity(scaled)",
    softmax="probs = Softmax<axis=-1>(masked)",
    divisor=8**0.5,
    v_head=8,
    weights=None,
    **options,
):
    """A BERT-style block of 2 heads of size 8; `mask` turns scaled into masked."""
    graph = f"""(float[n,seq,16] x{inputs}) => (float[n,seq,16] y{outputs})
        <int64[4] split = {{0,0,2,8}}, int64[4] split_v = {{0,0,2,{v_head}}},
         int64[3] merge = {{0,0,{2 * v_head}}}, float divisor = {{{divisor}}}> {{
        h = LayerNormalization(x, gain, shift)
        q0 = MatMul(h, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, split)
        k0 = MatMul(h, wk)  k1 = Add(k0, bk)  k2 = Reshape(k1, split)
        v0 = MatMul(h, wv)  v1 = Add(v0, bv)  v2 = Reshape(v1, split_v)
        q = Transpose<perm=[0,2,1,3]>(q2)
        k = Transpose<perm=[0,2,3,1]>(k2)
        v = Transpose<perm=[0,2,1,3]>(v2)
        scores = MatMul(q, k)
        scaled = Div(scores, divisor)
        {mask}
        {softmax}
        c0 = MatMul(probs, v)
        c1 = Transpose<perm=[0,2,1,3]>(c0)
        c2 = Reshape(c1, merge)
        o0 = MatMul(c2, wo)  o1 = Add(o0, bo)  o2 = Add(o1, h)
        y = LayerNormalization(o2, gain, shift)
    }}"""
    width = 2 * v_head
    shapes = {"wq": (16, 16), "wk": (16, 16), "wv": (16, width), "wo": (width, 16)}
    shapes |= {"bq": (16,), "bk": (16,), "bv": (width,), "bo": (16,), "shift": (16,)}
    own = {key: materialize(shape, name, key) / 4 for key, shape in shapes.items()}
    own["gain"] = f32(np.linspace(0.8, 1.2, 16))
    return Trap(name, source, graph, own | (weights or {}), **options)


def padded_attention(name, source, masks, fill, weights=None, **options):
    """Attention that adds (1 - mask) * fill for an int64[n,seq] input mask."""
    return attention(
        name,
        source,
        inputs=", int64[n,seq] mask",
        mask="""m0 = Unsqueeze(mask, axis1)  m1 = Unsqueeze(m0, axis2)
        m2 = Cast<to=1>(m1)  m3 = Sub(one, m2)  bias = Mul(m3, fill)
        masked = Add(scaled, bias)""",
        weights={"axis1": i64([1]), "axis2": i64([2]), "one": f32(1), "fill": f32(fill)}
        | (weights or {}),
        feeds=tuple(
            {"mask": i64([[int(bit) for bit in row] for row in rows.split()])} for rows in masks
        ),
        **options,
    )


# Turns a padding mask into "the first sum(mask) keys are valid".
MASK_AS_LENGTH = {
    "m0 = Unsqueeze(mask, axis1)": """length = ReduceSum(mask, axis1)
        i0 = Constant<value_int=0>()  i1 = Constant<value_int=1>()
        dims = Shape(mask)  keys = Gather(dims, i1)  at = Range(i0, keys, i1)
        valid = Less(at, length)  m0 = Unsqueeze(valid, axis1)"""
}


def vae_attention(name, source, *, addend, inputs="", weights=None, **options):
    """Single-head attention over a 3x3 feature map; `addend` defines `extra`."""
    graph = f"""(float[n,8,3,3] x{inputs}) => (float[n,8,3,3] y)
        <int64[3] flat = {{0,8,9}}, int64[4] image = {{0,8,3,3}},
         float alpha = {{0.35355339}}> {{
        f = Reshape(x, flat)
        h = Transpose<perm=[0,2,1]>(f)
        q0 = MatMul(h, wq)  q = Add(q0, bq)
        k0 = MatMul(h, wk)  k1 = Add(k0, bk)  k = Transpose<perm=[0,2,1]>(k1)
        v0 = MatMul(h, wv)  v = Add(v0, bv)
        scores = MatMul(q, k)
        scaled = Mul(scores, alpha)
        {addend}
        logits = Add(scaled, extra)
        probs = Softmax<axis=-1>(logits)
        c = MatMul(probs, v)
        o0 = MatMul(c, wo)  o1 = Add(o0, bo)  o2 = Transpose<perm=[0,2,1]>(o1)
        o3 = Reshape(o2, image)
        y = Add(o3, x)
    }}"""
    shapes = {f"w{c}": (8, 8) for c in "qkvo"} | {f"b{c}": (8,) for c in "qkvo"}
    own = {key: materialize(shape, name, key) / 3 for key, shape in shapes.items()}
    wrong = {"Add(scaled, extra)": "Identity(scaled)"}
    return Trap(name, source, graph, own | (weights or {}), wrong=wrong, **options)


def add_metadata(model):
    helper.set_model_props(model, {"labels": "cat,dog", "stride": "32", "empty": ""})
    model.doc_string = "A model whose users read its metadata."
    model.model_version = 7
    model.graph.input[0].doc_string = "features"
    model.graph.output[0].doc_string = "scores"


def name_dims_alike(model):
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"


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


def shape_traps():
    yield Trap(
        "reshape_zero_copies_dim",
        "A 0 in a Reshape target copies from that Reshape's own input, so it cannot "
        "move across an earlier Reshape.",
        """(float[n,3,4] x) => (float[?,2,2] y)
        <int64[2] rows = {-1,4}, int64[3] pairs = {0,-1,2}> {
            flat = Reshape(x, rows)
            y = Reshape(flat, pairs)
        }""",
        wrong={"Reshape(flat, ": "Reshape(x, "},
    )
    yield Trap(
        "reshape_allowzero",
        "With allowzero=1 a 0 in the target is a real size, also after merging.",
        """(float[n,2,2] x) => (float[4,n] y)
        <int64[2] rows = {-1,4}, int64[1] four = {4}> {
            flat = Reshape(x, rows)
            count = Shape<end=1>(x)
            target = Concat<axis=0>(four, count)
            y = Reshape<allowzero=1>(flat, target)
        }""",
        feeds=({}, {"x": (0, 2, 2)}),
        breaks={"<allowzero=1>": ""},
    )
    yield Trap(
        "reshape_shared_target",
        "Resolving -1 in a shared Reshape target for one reader leaves the others.",
        """(float[2,6] x, float[4,6] z) => (float[4,3] a, float[8,3] b)
        <int64[1] line = {-1}, int64[2] rows = {-1,3}> {
            x1 = Reshape(x, line)  a = Reshape(x1, rows)
            z1 = Reshape(z, line)  b = Reshape(z1, rows)
        }""",
        breaks={"{-1,3}": "{4,3}"},
    )
    yield Trap(
        "transpose_chains",
        "Permutations compose in order, a 3-cycle does not undo itself, and an "
        "identity permutation is not transA.",
        """(float[3,3,3] x, float[3,3] z)
        => (float[3,3,3] a, float[3,3,3] b, float[3,3] c) {
            t1 = Transpose<perm=[1,0,2]>(x)
            a = Transpose<perm=[0,2,1]>(t1)
            t2 = Transpose<perm=[1,2,0]>(x)
            b = Transpose<perm=[1,2,0]>(t2)
            same = Transpose<perm=[0,1]>(z)
            c = Gemm(same, w, bias)
        }""",
        {"w": (3, 3), "bias": (3,)},
        wrong={
            "[0,2,1]>(t1)": "[2,0,1]>(x)",
            "Transpose<perm=[1,2,0]>(t2)": "Identity(x)",
            "Gemm(same,": "Gemm<transA=1>(z,",
        },
    )
    yield Trap(
        "stale_value_info",
        "value_info left from a batch-1 export does not fix a dynamic batch.",
        """(float[n,4] x) => (float[n,4] y, int64[2] dims) <float[1,4] h> {
            h = Relu(x)
            dims = Shape(h)
            y = Expand(w, dims)
        }""",
        {"w": (4,)},
        wrong={"Shape(h)": "Constant<value_ints=[1,4]>()"},
    )
    yield Trap(
        "dim_param_reused",
        "Equal dimension names prove nothing: '?' names both input axes, and an "
        "output reuses the name of an input whose size it doubles.",
        """(float[?,?] x, float[n] z)
        => (float[?,?] a, float[n] both, int64[1] length) {
            t = Transpose(x)
            dims = Shape(x)
            a = Reshape(t, dims)
            both = Concat<axis=0>(z, z)
            length = Shape(both)
        }""",
        feeds=({"x": (2, 3)}, {"x": (5, 2)}),
        wrong={"Reshape(t, dims)": "Identity(t)", "Shape(both)": "Shape(z)"},
        edit=name_dims_alike,
    )
    yield Trap(
        "dim_value_minus_one",
        "dim_value -1 means unknown: it is not a size and does not equal another -1.",
        """(float[-1,-1,4] x) => (int64[3] dims, float[-1,-1,4] y) {
            dims = Shape(x)
            t = Transpose<perm=[1,0,2]>(x)
            y = Reshape(t, dims)
        }""",
        feeds=({"x": (2, 3, 4)}, {"x": (5, 2, 4)}),
        wrong={"Reshape(t, dims)": "Identity(t)"},
        breaks={"Shape(x)": "Constant<value_ints=[-1,-1,4]>()"},
    )
    yield Trap(
        "zero_size_tensors",
        "Empty tensors fold correctly: an empty product is 1, an empty operand "
        "empties a broadcast, and a dynamic size may be 0.",
        """(float[n,1] x, float[m,1] past)
        => (float[?,1] joined, float[n,0] none, float[n,1] same) {
            joined = Concat<axis=0>(past, no_rows, x)
            summed = Add(x, nothing)
            none = Tanh(summed)
            unit = ReduceProd<keepdims=0>(nothing)
            same = Mul(x, unit)
        }""",
        {"no_rows": (0, 1), "nothing": (0,)},
        feeds=({"past": (0, 1)}, {}),
        wrong={"Tanh(summed)": "Tanh(x)", "ReduceProd": "ReduceSum"},
    )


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


def attention_traps():
    yield attention(
        "attention_softmax_axis",
        "Softmax over the query axis is not attention.",
        softmax="probs = Softmax<axis=2>(masked)",
        wrong={"axis=2": "axis=3"},
    )
    yield attention(
        "attention_unusual_scale",
        "The scale is the one in the graph, not 1/sqrt(head size).",
        divisor=1.25,
        wrong={"{1.25}": "{2.828427}"},
    )
    yield attention(
        "attention_probs_output",
        "Attention probabilities that are a graph output are still computed.",
        outputs=", float[n,2,seq,seq] probs",
        breaks={
            "probs = Softmax<axis=-1>(masked)\n        c0 = MatMul(probs,": (
                "p = Softmax<axis=-1>(masked)  c0 = MatMul(p,"
            )
        },
    )
    yield attention(
        "attention_v_head_size",
        "V's head size may differ from that of Q and K; the scale follows Q.",
        v_head=3,
        wrong={"Div(scores, divisor)": "Div(scores, root3)"},
        breaks={"(v1, split_v)": "(v1, split)"},
        weights={"root3": f32(3**0.5)},
    )
    yield padded_attention(
        "attention_soft_mask",
        "A mask that adds -1.5 lowers keys without hiding them.",
        ("111100 111000", "111111100 111000000 111111111"),
        fill=-1.5,
        wrong={
            "bias = Mul(m3, fill)": (
                "hide = Constant<value_float=-10000.0>()  bias = Mul(m3, hide)"
            )
        },
    )
    yield padded_attention(
        "attention_left_padding",
        "A padding mask is not a length: padding may be on the left.",
        ("001111 000111", "000011111 111111111 000000011"),
        fill=-10000,
        wrong=MASK_AS_LENGTH,
    )
    yield padded_attention(
        "attention_fully_masked_row",
        "Adding the lowest float to every key gives uniform probabilities, not zeros, "
        "NaN or the unmasked ones.",
        ("111100 000000", "000000000 111110000 111111111"),
        fill=np.finfo(np.float32).min,
        wrong={
            "bias = Mul(m3, fill)": (
                "hide = Constant<value_float=-10000.0>()  bias = Mul(m3, hide)"
            )
        },
    )
    yield attention(
        "attention_sliding_window",
        "A causal mask that also hides distant keys is not plain causal attention.",
        mask="""length = Shape<start=1, end=2>(x)
        square = Concat<axis=0>(length, length)
        hidden = ConstantOfShape<value=float[1] {-1e9}>(square)
        future = Trilu<upper=1>(hidden, next)
        distant = Trilu<upper=0>(hidden, window)
        bias = Add(future, distant)
        masked = Add(scaled, bias)""",
        weights={"next": i64(1), "window": i64(-6)},  # shows only in feeds_1
        wrong={"Add(future, distant)": "Identity(future)"},
    )
    yield vae_attention(
        "vae_attention_nonzero_addend",
        "The tensor added to the scores can be dropped only if all of it is zero.",
        addend="""dims = Shape(scores)
        buffer = Expand(almost_zero, dims)
        extra = Mul(buffer, beta)""",
        weights={"almost_zero": f32([0, 0, 0, 0, 0, 0, 0, 3, 0]), "beta": f32(1)},
    )


if __name__ == "__main__":
    for group in (
        structure_traps,
        folding_traps,
        shape_traps,
        fusion_traps,
        attention_traps,
    ):
        write(group(), Path(__file__).parent)
