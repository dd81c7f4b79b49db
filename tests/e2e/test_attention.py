"""Every spelling of attention must be fused, and be right in ONNX Runtime with the verifier off.

ONNX_OPT_SEEDS=1000:5000 runs other seeds than the few that CI does.
"""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from attention_spellings import Block, Spelling
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException
from oracle import (
    AS_DEPLOYED,
    AS_WRITTEN,
    CORPUS,
    all_nodes,
    check_results,
    check_rewrite,
    count_fused_attention,
    count_ops,
    mismatch,
    open_session,
)
from test_rewrites import random_feed, write_model

SEEDS = range(*map(int, os.environ.get("ONNX_OPT_SEEDS", "0:100").split(":")))
TARGETS = ["onnxruntime", "onnxruntime-cpu:1.22", "onnxruntime", "onnxruntime-cuda"]
LOWEST = float(np.finfo(np.float32).min)
PLAIN = Spelling(
    18, np.float32, "separate", 4, 8, "self", "none", "scores", "heads", "none", LOWEST, False
)


@pytest.fixture
def saved(tmp_path):
    """saved(**changes) is a Block that differs so from PLAIN, and the file that holds it."""

    def save(**changes):
        block = Block(replace(PLAIN, **changes))
        onnx.save(block.model, tmp_path / "block.onnx")
        return block, tmp_path / "block.onnx"

    return save


@pytest.mark.parametrize("seed", SEEDS)
def test_spelling(optimize, tmp_path, seed):
    spelling = Spelling.draw(seed)
    print(spelling)
    block = Block(spelling)
    original, feeds = tmp_path / "block.onnx", list(block.feeds())
    onnx.save(block.model, original)
    has_standard = spelling.opset >= 23 and spelling.dtype is np.float32

    for target in [TARGETS[seed % len(TARGETS)]] + ["onnx"] * has_standard:
        result = optimize(original, "--no-verify", "--target", target)
        onnx.checker.check_model(result.model)
        assert count_fused_attention(result.model) == 1, [
            m for m in result.report["missed"] if m["fusion"]
        ]
        assert count_ops(result.model)["RotaryEmbedding"] == 2 * (spelling.rotary != "none")
        for level in (AS_WRITTEN, AS_DEPLOYED):
            check_results(original, result.model, feeds, level)


@pytest.mark.parametrize("name", ["vae_attention_baddbmm", "vae_decoder"])
def test_vae_attention_takes_in_its_projections(optimize, name):
    result = optimize(CORPUS[name].model)

    assert count_ops(result.model)["Attention"] == 1
    assert "vae-attention" in result.stdout


@pytest.mark.parametrize("name", ["llama_attention_dynamo", "llama_attention_dynamo_static"])
def test_fused_matmul_stands_in_for_skipped_attention(optimize, name):
    output = optimize(CORPUS[name].model, "--skip", "attention").model

    check_rewrite(CORPUS[name], output)
    assert count_ops(output)["FusedMatMul"] == 1
    reshapes = [node for node in all_nodes(output) if node.op_type == "Reshape"]
    assert not {node.input[0] for node in reshapes} & {node.output[0] for node in reshapes}


def test_inputs_that_only_broadcast_may_be_fed_with_size_one(optimize, tmp_path):
    spelling = replace(Spelling.draw(0), dtype=np.float32, memory="self", rotary="halves")
    block = Block(replace(spelling, mask="matrix", opset=18))
    onnx.save(block.model, tmp_path / "block.onnx")
    feed = next(block.feeds())
    feed |= {"angles": feed["angles"][:1], "bias": feed["bias"][:1]}

    check_results(tmp_path / "block.onnx", optimize(tmp_path / "block.onnx").model, [feed])


@pytest.mark.parametrize("memory", ["self", "cache", "cross"])
def test_axes_that_are_named_apart_may_differ(optimize, tmp_path, memory):
    spelling = replace(Spelling.draw(0), projection="separate", rotary="none", product="heads")
    block = Block(replace(spelling, dtype=np.float32, memory=memory, mask="padding", key_heads=4))
    for port in block.model.graph.input:
        for index, axis in enumerate(port.type.tensor_type.shape.dim):
            if axis.dim_param:
                axis.dim_param = f"{port.name}_{index}"
    onnx.save(block.model, tmp_path / "block.onnx")
    feed = next(block.feeds())
    one_text = {name: array if name == "keep" else array[:1] for name, array in feed.items()}
    output = optimize(tmp_path / "block.onnx", "--require", "verified", "--require", "attention")

    check_results(tmp_path / "block.onnx", output.model, [feed, one_text])


@pytest.mark.parametrize("memory", ["self", "cache"])
@pytest.mark.parametrize("mask", ["select", "twice", "multiply", "megatron", "clamp", "causal"])
def test_scores_may_reach_a_fill_of_ten_thousand(optimize, saved, mask, memory):
    block, original = saved(mask=mask, memory=memory, fill=-1e4)
    feeds = [feed | {"x": feed["x"] * 256} for feed in block.feeds((3, 5, 4), (2, 9, 0))]
    result = optimize(original, "--no-verify", "--require", "attention")

    check_results(original, result.model, feeds, tolerance=1e-2)
    assert not [sentence for sentence in result.report["assumptions"] if "attention" in sentence]


@pytest.mark.parametrize("fill", [-1e20, -1e23, -6e29, -1e30, -1e32])
@pytest.mark.parametrize("memory", ["self", "cache"])
def test_a_key_that_two_masks_hide_stays_below_the_others(optimize, saved, memory, fill):
    block, original = saved(mask="summed", memory=memory, fill=fill)
    output = optimize(original, "--no-verify", "--require", "attention").model
    check_results(original, output, block.feeds())


@pytest.mark.parametrize("mask", ["multiply", "megatron"])
@pytest.mark.parametrize("one", [0.9999, 0.5, 2])
def test_a_multiplying_mask_may_hold_any_number(optimize, saved, mask, one):
    block, original = saved(mask=mask, fill=-1e4)
    feed = next(block.feeds())
    feed["keep" if mask == "multiply" else "matrix"][..., 1] *= one

    check_results(original, optimize(original, "--no-verify").model, [feed], tolerance=2e-3)


@pytest.mark.parametrize("sizes", [(0, 5, 0), (2, 0, 0)])
@pytest.mark.parametrize("mask", ["none", "padding", "matrix", "padded_causal"])
def test_an_empty_feed_does_not_end_the_process(optimize, saved, mask, sizes):
    block, original = saved(mask=mask, memory="cross" if mask == "matrix" else "self")
    # A second run must not find the guard needless.
    session = open_session(optimize(optimize(original).model).model, AS_DEPLOYED)
    feed = next(block.feeds(sizes))

    try:
        shape = session.run(None, feed)[0].shape
    except (Fail, InvalidArgument, RuntimeException):
        shape = None
    assert shape in (None, (*sizes[:2], 32))


@pytest.mark.parametrize("mask", ["padding", "causal", "padded_causal", "window"])
def test_memory_is_linear_in_the_length(optimize, saved, tmp_path, mask):
    block, original = saved(mask=mask, key_heads=2)
    np.savez(tmp_path / "feed.npz", **next(block.feeds((2, 3000, 0))))
    script = """if True:
        import resource, sys, numpy, onnxruntime
        session, feed = onnxruntime.InferenceSession(sys.argv[1]), dict(numpy.load(sys.argv[2]))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        session.run(None, feed)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)"""
    model = optimize(original, "--no-verify").model
    kibibytes = subprocess.check_output(
        [sys.executable, "-c", script, model, tmp_path / "feed.npz"]
    )

    assert int(kibibytes) * 1024 < 2 * 4 * 3000 * 3000 * 4 / 3  # a third of the scores


@pytest.mark.parametrize(
    ("target", "changes"),
    [
        ("onnxruntime-cpu:1.32", {"mask": "padded_causal", "key_heads": 2, "memory": "cache"}),
        ("onnxruntime-cpu:1.32", {"mask": "window", "rotary": "halves"}),
        ("onnxruntime-cpu:1.20", {"mask": "window", "key_heads": 2, "memory": "cache", "cap": 2.0}),
        ("onnxruntime-cuda", {"mask": "padded_causal", "dtype": np.float16, "fill": -np.inf}),
    ],
)
def test_plain_prompts_go_to_group_query_attention(optimize, saved, target, changes):
    block, original = saved(**changes)
    output = optimize(original, "--target", target, "--no-verify").model

    assert count_ops(output)["GroupQueryAttention"] == 1
    feeds = block.feeds((1, 520, 0), (2, 520, 0), (1, 520, 2), (1, 610, 0), (1, 4, 0), (2, 1, 3))
    check_results(original, output, feeds, AS_DEPLOYED)


@pytest.mark.parametrize("mask", ["padding", "matrix", "padded_causal", "megatron"])
def test_an_old_release_gets_every_form_right(optimize, saved, old_runtime, mask):
    block, original = saved(mask=mask, memory="cache", key_heads=2)
    feeds = list(block.feeds())
    masks = {"keep", "matrix"} & feeds[0].keys()
    feeds += [feed | {name: feed[name][:1] for name in masks} for feed in feeds]
    results = old_runtime.run(optimize(original, "--no-verify").model, feeds)

    reference = open_session(original)
    assert mismatch([reference.run(None, feed) for feed in feeds], results) is None


@pytest.mark.parametrize("fill", [LOWEST, -1e4])
@pytest.mark.parametrize("mask", ["padding", "select", "twice", "multiply", "summed"])
def test_a_padding_mask_may_be_fed_with_one_row(optimize, saved, mask, fill):
    block, original = saved(mask=mask, fill=fill)
    feeds = [feed | {"keep": feed["keep"][1:2]} for feed in block.feeds((3, 131, 0))]

    check_results(original, optimize(original, "--no-verify").model, feeds)


BARE = """({0}[n,4,t,8] q, {0}[n,4,t,8] k, {0}[n,4,t,8] v, {0}[n,4,t,t] m) => ({0}[n,4,t,8] y) <{1}>
    {{ keys = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, keys)  {2}  y = MatMul(p, v) }}"""


def test_a_form_that_an_old_opset_cannot_spell_is_left_out(optimize, tmp_path):
    masking = """kept = Mul(s, m)  hidden = Sub(one, m)  fill = Mul(hidden, far)
        z = Sub(kept, fill)  p = Softmax<axis=3>(z)"""
    original = tmp_path / "model.onnx"
    graph = BARE.format("float", "float one = {1}, float far = {1e4}", masking)
    feed = random_feed(write_model(graph, original, opset=10), {"n": 2, "t": 3})
    feed["m"] = np.tril(np.ones_like(feed["m"]))
    check_results(original, optimize(original).model, [feed])


def test_a_mask_is_enlarged_in_the_type_that_the_graph_uses(optimize, tmp_path):
    masking = """z = Add(s, m)  wide = Cast<to=1>(z)  sharp = Mul(wide, two)
        weights = Softmax(sharp)  p = Cast<to=10>(weights)"""
    original = tmp_path / "model.onnx"
    write_model(BARE.format("float16", "float two = {2}", masking), original)
    feed = dict.fromkeys("qkv", np.full((1, 4, 3, 8), 0.5, np.float16))
    feed["m"] = np.full((1, 4, 3, 3), -65504, np.float16)
    result = optimize(original, "--require", "attention")
    assert np.allclose(open_session(result.model).run(None, feed)[0], 0.5, atol=1e-3)


def test_a_mask_for_each_of_grouped_heads_may_be_fed_with_one_row(optimize, tmp_path):
    graph = """(float[n,4,3,8] q, float[n,2,1,3,8] x, float[n,1,1,3] m, float[4,3,3] w_)
        => (float[n,4,3,8] y) <int64[5] copies = {1,1,2,1,1}, int64[4] heads = {0,4,-1,8}> {
        both = Expand(x, copies)  v = Reshape(both, heads)  k = Transpose<perm=[0,1,3,2]>(v)
        s = MatMul(q, k)  sloped = Add(s, w_)  z = Add(sloped, m)  p = Softmax(z)  y = MatMul(p, v) }"""
    original = tmp_path / "model.onnx"
    feed = random_feed(write_model(graph, original), {"n": 2})
    feed["m"] = feed["m"][:1]
    result = optimize(original, "--target", "onnxruntime-cpu:1.22", "--require", "attention")
    # This feed breaks the declared sizes, by which the runtime would share buffers.
    options = ort.SessionOptions()
    options.enable_mem_reuse = False
    want, got = (ort.InferenceSession(m, options).run(None, feed) for m in (original, result.model))
    assert mismatch(want, got) is None


def test_an_empty_batch_never_reaches_group_query_attention(optimize, saved):
    target = ["--target", "onnxruntime-cpu:1.32"]
    block, original = saved(mask="causal", cap=2.0)
    output = optimize(original, *target).model
    assert count_ops(output)["GroupQueryAttention"] == 1
    # This input fails on it too, in a Reshape.
    with pytest.raises((Fail, InvalidArgument, RuntimeException)):
        open_session(output).run(None, next(block.feeds((0, 5, 0))))

    masking = """sizes = Shape(q)  t = Gather(sizes, two)  j = Range(zero, t, one)
        i = Unsqueeze(j, last)  later = Greater(j, i)  small = Div(s, cap)  bent = Tanh(small)
        capped = Mul(bent, cap)  z = Where(later, low, capped)  p = Softmax(z)"""
    numbers = """int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] last = {1},
        float cap = {30}, float low = {-3.4e38}"""
    model = write_model(BARE.format("float", numbers, masking), original)
    output = optimize(original, *target).model
    assert count_ops(output)["GroupQueryAttention"] == 1
    feed = random_feed(model, {"n": 0, "t": 3})
    assert open_session(output).run(None, feed)[0].shape == (0, 4, 3, 8)
