"""Rewrites that the corpus does not reach, held to ONNX Runtime's reading of the operators."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from oracle import AS_DEPLOYED, AS_WRITTEN, check_results, count_ops

UPSAMPLING = """(float[n,64,h,5] x, float[8,64,3,3] w_, float[8] w_b) => (float[n,8,?,10] y)
    <float[4] scales = {1,1,2,2}> {
    large = Resize(x, "", scales)
    y = Conv<pads=[1,1,1,1]>(large, w_, w_b)
}"""

FIRST_TOKEN = """(float[n,s,16] x, int32[n,s] mask, float[16,48] w_qkv, float[48] w_b,
    float[16,16] w_o, float[16] w_g) => (float[n,16] y) <int64 first = {0}> {
    context = com.microsoft.Attention<num_heads=2, mask_filter_value=-3.0>(x, w_qkv, w_b, mask)
    dense = MatMul(context, w_o)
    sum = Add(dense, x)
    norm = LayerNormalization(sum, w_g)
    y = Gather<axis=1>(norm, first)
}"""

ONE_HEAD = """(float[n,s,16] x, float[16,48] w_qkv, float[48] w_b, float[16,8] w_o)
    => (float[n,s,8] y) {
    context = com.microsoft.Attention<num_heads=1>(x, w_qkv, w_b)
    y = MatMul(context, w_o)
}"""

RESIDUAL_RMS = """(float[n,s,16] x, float[n,s,16] z, float[16] w_b, float[16] w_g)
    => (float[n,s,16] y, float[n,s,16] sum) <float two = {2}, float eps = {0.1}> {
    biased = Add(z, w_b)
    sum = Add(x, biased)
    square = Pow(sum, two)
    mean = ReduceMean<axes=[-1]>(square)
    padded = Add(mean, eps)
    root = Sqrt(padded)
    inverse = Reciprocal(root)
    unit = Mul(sum, inverse)
    y = Mul(w_g, unit)
}"""

RESIDUAL_NORM = """(float[n,s,16] x, float[n,s,16] z, float[16] w_b, float[16] w_g)
    => (float[n,s,16] y) {
    biased = Add(z, w_b)
    sum = Add(x, biased)
    y = LayerNormalization(sum, w_g)
}"""

INSTANCE_NORM = """(float[n,3,s] x, float[3,1] w_g) => (float[n,3,s] y) <float eps = {0.1}> {
    mean = ReduceMean<axes=[2]>(x)
    centred = Sub(x, mean)
    square = Mul(centred, centred)
    variance = ReduceMean<axes=[2]>(square)
    padded = Add(variance, eps)
    root = Sqrt(padded)
    unit = Div(centred, root)
    y = Mul(unit, w_g)
}"""

FEED_FORWARD = """(float[n,s,16] x, float[16,32] w_1, float[32] w_a, float[32,16] w_2,
    float[16] w_b) => (float[n,s,16] y) {
    wide = MatMul(x, w_1)
    biased = Add(wide, w_a)
    hidden = Relu(biased)
    narrow = MatMul(hidden, w_2)
    y = Add(narrow, w_b)
}"""

PADDED_POOLS = """(float[n,2,h,5] x) => (float[n,2,?,?] a, float[n,2,?,?] b)
    <int64[8] pads = {0,0,1,2,0,0,0,1}> {
    positive = Relu(x)
    padded = Pad(positive, pads)
    a = MaxPool<kernel_shape=[3,3], strides=[2,2]>(padded)
    b = AveragePool<kernel_shape=[3,3]>(padded)
}"""


def write_model(graph, path, opset=17):
    """Inputs named w_... become random weights."""
    header = f'<ir_version: 10, opset_import: ["": {opset}' + (
        ', "com.microsoft": 1]>' if "com.microsoft" in graph else "]>"
    )
    model = onnx.parser.parse_model(f"{header} g {graph}")
    random = np.random.default_rng(0)
    for value in [value for value in model.graph.input if value.name.startswith("w_")]:
        dims = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        weight = random.normal(0, 0.3, dims).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, value.name))
        model.graph.input.remove(value)
    onnx.save(model, path)
    return model


def random_feed(model, sizes):
    random = np.random.default_rng(1)
    feed = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        dims = [
            sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim
        ]
        if tensor.elem_type == onnx.TensorProto.INT32:
            feed[value.name] = random.integers(0, 2, dims, dtype=np.int32)
        else:
            feed[value.name] = random.normal(size=dims).astype(np.float32)
    return feed


@pytest.mark.parametrize(
    ("graph", "target", "appears", "disappears"),
    [
        pytest.param(UPSAMPLING, "onnxruntime", "DepthToSpace", "Resize", id="sub-pixel"),
        pytest.param(FIRST_TOKEN, "onnxruntime", "MultiHeadAttention", "Attention", id="token"),
        pytest.param(ONE_HEAD, "onnxruntime", "Attention", "MatMul", id="one-head"),
        pytest.param(
            RESIDUAL_RMS,
            "onnxruntime:1.21",
            "SkipSimplifiedLayerNormalization",
            "Add",
            id="skip-rms",
        ),
        pytest.param(RESIDUAL_RMS, "onnx", "Div", "Reciprocal", id="div-form"),
        pytest.param(RESIDUAL_NORM, "onnxruntime", "SkipLayerNormalization", "Add", id="skip"),
        pytest.param(RESIDUAL_NORM.replace("16", "256"), "onnxruntime", "Sum", "Add", id="sum"),
        pytest.param(INSTANCE_NORM, "onnx", "InstanceNormalization", "Mul", id="instance-norm"),
        pytest.param(FEED_FORWARD, "onnxruntime", "Max", "Relu", id="relu-bias"),
        pytest.param(PADDED_POOLS, "onnx", "MaxPool", "Pad", id="pools"),
    ],
)
def test_rewrite_agrees_with_onnx_runtime(optimize, tmp_path, graph, target, appears, disappears):
    original = tmp_path / "model.onnx"
    model = write_model(graph, original)
    output = optimize(original, "--target", target, "--no-verify", "--max-growth", "100%").model

    assert count_ops(output)[appears] == 1
    assert count_ops(output)[disappears] == 0
    sizes = [{"n": 1, "s": 1, "h": 2}, {"n": 3, "s": 7, "h": 6}]
    for level in (AS_WRITTEN, AS_DEPLOYED):
        check_results(original, output, [random_feed(model, each) for each in sizes], level)


@pytest.mark.parametrize(
    "graph", [RESIDUAL_RMS, RESIDUAL_NORM, INSTANCE_NORM], ids=["rms", "layer", "instance"]
)
def test_fused_norms_take_empty_tensors(optimize, tmp_path, graph):
    original = tmp_path / "model.onnx"
    model = write_model(graph, original)
    output = optimize(original, "--no-verify").model

    feeds = [random_feed(model, sizes) for sizes in ({"n": 0, "s": 3}, {"n": 2, "s": 0})]
    check_results(original, output, feeds)


def test_upsampling_is_a_conv_transpose_from_opset_22(optimize, tmp_path):
    original = tmp_path / "model.onnx"
    model = write_model(UPSAMPLING, original, opset=22)
    output = optimize(original, "--no-verify", "--max-growth", "100%").model

    assert count_ops(output) == {"ConvTranspose": 1}
    check_results(original, output, [random_feed(model, {"n": 3, "h": 6})])
