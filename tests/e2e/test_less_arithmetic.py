"""Rewrites of convolutions and padded batches, held to ONNX Runtime's reading of the operators."""

import numpy as np
import onnxruntime as ort
import pytest
from oracle import AS_DEPLOYED, AS_WRITTEN, check_results, count_ops, mismatch
from test_rewrites import random_feed, write_model

STFT = """(float[n,t,1] x, float[20] w_) => (float[n,?,11,2] y) <int64 hop = {5}> {
    y = STFT(x, hop, w_)
}"""

DEPTHWISE = """(float[n,16,t] x, float[16,1,5] w_) => (float[n,16,t] y) {
    c = Conv<group=16, pads=[4,0]>(x, w_)
    y = Relu(c)
}"""

FRAMES = """(float[n,1,t] x, float[65,1,16] w_1, float[64,65,3] w_) => (float[n,64,?] y) {
    frames = Conv<strides=[40]>(x, w_1)
    y = Conv<pads=[1,1]>(frames, w_)
}"""

VOCODER = """(float[n,2,t] x, float[2,16,64] w_up, float[16,16,5] w_) => (float[n,16,?] y) {
    long = ConvTranspose<strides=[64]>(x, w_up)
    a = Conv<pads=[2,2]>(long, w_)
    b = Conv<pads=[12,12], dilations=[6]>(a, w_)
    sum = Add(b, long)
    leaky = LeakyRelu(sum)
    c = Conv<pads=[4,0]>(leaky, w_)
    y = Conv<pads=[2,2]>(c, w_)
}"""

POSITIONS = """(float[n,t] x, float[1,32,3,7] w_) => (float[1,32,n,t] y)
    <int64[2] planes = {1,32}> {
    image = Shape(x)
    sizes = Concat<axis=0>(planes, image)
    y = Resize<mode="cubic", coordinate_transformation_mode="pytorch_half_pixel">(w_, "", "", sizes)
}"""

PYRAMID = """(float[n,64,t,1] x, float[8,72,3,3] w_, float[8,64,1,1] w_1) => (float[n,8,?,4] y)
    <float[4] scales = {1,1,4,4}> {
    near = Resize(x, "", scales)
    smooth = Resize<mode="linear">(x, "", scales)
    narrow = Conv(smooth, w_1)
    both = Concat<axis=1>(narrow, near)
    y = Conv<pads=[1,1,1,1]>(both, w_)
}"""


@pytest.mark.parametrize(
    ("graph", "op", "count"),
    [
        pytest.param(STFT, "STFT", 0, id="stft"),
        pytest.param(DEPTHWISE, "Squeeze", 1, id="depthwise"),
        pytest.param(FRAMES, "Pad", 1, id="frames"),
        pytest.param(VOCODER, "Slice", 16, id="vocoder"),
        pytest.param(POSITIONS, "MatMul", 2, id="positions"),
        pytest.param(PYRAMID, "DepthToSpace", 1, id="pyramid"),
    ],
)
def test_convolutions(optimize, tmp_path, graph, op, count):
    original = tmp_path / "model.onnx"
    model = write_model(graph, original)
    output = optimize(original, "--require", "verified", "--max-growth", "100%").model

    assert count_ops(output)[op] == count
    feeds = [random_feed(model, sizes) for sizes in ({"n": 1, "t": 20}, {"n": 3, "t": 47})]
    for level in (AS_WRITTEN, AS_DEPLOYED):
        check_results(original, output, feeds, level)


@pytest.mark.parametrize("stride", [2, 3, 4])
def test_a_long_stride_shifts_a_window_that_pads_itself(optimize, tmp_path, stride):
    graph = f"""(float[1,4,t] x, float[4,4,1] w_1, float[4,4,3] w_) => (float[1,4,?] y) {{
        a = Conv<auto_pad="SAME_UPPER", strides=[{stride}]>(x, w_1)
        b = Conv<pads=[1,1], strides=[{stride}]>(x, w_)  y = Add(a, b) }}"""
    original = tmp_path / "model.onnx"
    model = write_model(graph, original)
    feeds = [random_feed(model, {"t": length}) for length in range(9, 13)]
    check_results(original, optimize(original).model, feeds, AS_DEPLOYED)


def attention(x, y):
    return f"""
    {y}q0 = MatMul({x}, w_q)  {y}q1 = Reshape({y}q0, heads)  {y}q = Transpose<perm=[0,2,1,3]>({y}q1)
    {y}k0 = MatMul({x}, w_k)  {y}k1 = Reshape({y}k0, heads)  {y}k = Transpose<perm=[0,2,3,1]>({y}k1)
    {y}v0 = MatMul({x}, w_v)  {y}v1 = Reshape({y}v0, heads)  {y}v = Transpose<perm=[0,2,1,3]>({y}v1)
    {y}s0 = MatMul({y}q, {y}k)  {y}s1 = Mul({y}s0, scale)  {y}s = Add({y}s1, bias)
    {y}p = Softmax({y}s)  {y}c0 = MatMul({y}p, {y}v)  {y}c1 = Transpose<perm=[0,2,1,3]>({y}c0)
    {y}c = Reshape({y}c1, rows)  {y}o = MatMul({y}c, w_o)  {y}a = Add({y}o, {x})
    {y} = LayerNormalization({y}a, w_g)"""


@pytest.mark.parametrize(
    ("head", "axes"),
    [
        pytest.param("y = Gather<axis=1>(h, first)", "n,256", id="classifier"),
        pytest.param(
            "c = Unsqueeze(f, last)  t = Mul(h, c)  y = ReduceSum(t, time)", "n,1,256", id="pooling"
        ),
        pytest.param("y = Identity(h)", "n,t,256", id="all-rows"),
    ],
)
def test_padded_rows_are_left_out_under_any_mask(optimize, tmp_path, head, axes):
    weights = ", ".join(f"float[256,256] w_{name}" for name in "qkvo")
    graph = f"""(float[n,t,256] x, int64[n,t] attention_mask, {weights}, float[256] w_g)
        => (float[{axes}] y) <float one = {{1}}, float low = {{-3.4028235e38}},
        float scale = {{0.005}}, int64 first = {{0}}, int64[1] time = {{1}}, int64[1] last = {{2}},
        int64[2] middle = {{1,2}}, int64[4] heads = {{0,0,4,64}}, int64[3] rows = {{0,0,256}}> {{
        f = Cast<to=1>(attention_mask)  m = Unsqueeze(f, middle)  hidden = Sub(one, m)
        bias = Mul(hidden, low)  {attention("x", "g")}  {attention("g", "h")}  {head} }}"""
    original = tmp_path / "model.onnx"
    write_model(graph, original)
    result = optimize(original, "--require", "verified", "--require", "attention")

    assert count_ops(result.model)["NonZero"] == 1
    masks = [[[1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], [[1, 1, 1]], [[0]]]
    random = np.random.default_rng(0)
    feeds = [
        {"x": random.standard_normal((*mask.shape, 256), np.float32), "attention_mask": mask}
        for mask in map(np.array, masks)
    ]
    for level in (AS_WRITTEN, AS_DEPLOYED):
        check_results(original, result.model, feeds, level)

    # The second sequence starts with padding, and must not get the NaN of the first.
    spoilt = feeds[0] | {"x": feeds[0]["x"].copy()}
    spoilt["x"][0, 1] = np.nan
    check_results(original, result.model, [spoilt], AS_DEPLOYED)

    one_mask = feeds[0] | {"attention_mask": np.array([[1, 0, 1, 0]])}
    packed = optimize(original, "--no-verify", "--skip", "attention").model
    # This feed breaks the declared sizes, by which the runtime would share buffers.
    options = ort.SessionOptions()
    options.enable_mem_reuse = False
    want, got = (ort.InferenceSession(m, options).run(None, one_mask) for m in (original, packed))
    assert mismatch(want, got) is None


WIDE_IMAGE = """(float[n,128,h,w] x, float[128,128,3,3] w_, float[128] w_b) => (float[n,128,h,w] y) {
    a = Conv<pads=[1,1,1,1]>(x, w_, w_b)  r = Relu(a)
    b = Conv<pads=[2,2,2,2], dilations=[2,2]>(r, w_)  y = Add(b, x)
}"""

WIDE_SIGNAL = """(float[n,128,h] x, float[128,128,7] w_, float[128,128,11] w_1) => (float[n,128,h] y) {
    a = Conv<pads=[9,9], dilations=[3]>(x, w_)  y = Conv<pads=[10,0]>(a, w_1)
}"""


@pytest.mark.parametrize(
    ("graph", "sizes"),
    [
        pytest.param(WIDE_IMAGE, [(1, 3, 2), (2, 45, 54), (0, 40, 40)], id="image"),
        pytest.param(WIDE_IMAGE.replace("h,w", "40,40"), [(1,), (5,), (0,)], id="fixed-image"),
        pytest.param(WIDE_SIGNAL, [(1, 1), (1, 400), (3, 1001), (0, 400)], id="signal"),
    ],
)
def test_wide_convolutions_run_in_tiles(optimize, tmp_path, graph, sizes):
    original = tmp_path / "model.onnx"
    model = write_model(graph, original)
    output = optimize(original, "--target", "onnxruntime-cpu", "--require", "verified").model

    assert count_ops(output)["Scan"] == 2
    feeds = [random_feed(model, dict(zip("nhw", size, strict=False))) for size in sizes]
    for level in (AS_WRITTEN, AS_DEPLOYED):
        check_results(original, output, feeds, level)
    again = optimize(output, "--target", "onnxruntime-cpu", "--no-verify").model
    assert count_ops(again) == count_ops(output)


def test_lower_precision_gets_convolutions_whole(optimize, tmp_path):
    original = tmp_path / "model.onnx"
    write_model(WIDE_SIGNAL, original)
    output = optimize(original, "--target", "onnxruntime-cpu", "--precision", "float16").model
    assert count_ops(output)["Scan"] == 0
