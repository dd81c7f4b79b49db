"""Traps for attention."""

import numpy as np
from trap import Trap, f32, i64, materialize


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
