"""--opset keeps the meaning of every operator that changed between opsets, in both directions."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import check_results, count_ops, open_session, opsets

CONSTANTS = """<float[4] whole = {1, 1, 2, 3},
    float[4] grow = {1, 1, 1.5, 2.6}, float[4] shrink = {1, 1, 0.6, 0.7},
    float[4] w = {1, 2, 3, 4}, float[2] pair = {2, 3}, float[5] row = {1, 2, 3, 4, 5},
    float[1, 4] box = {0.5, 1, 3, 4}, int64[1] first = {0}, int64[1] last = {-1},
    int64[1, 1, 1, 1] corner = {1}, float[1, 1, 1, 1] nine = {9},
    float[2, 1, 2, 2] grid = {0.1, 0.2, -0.5, 0.9, 0.3, 0.3, -1, 0}>"""

# The nodes, their opset, and the opsets that they pass through from there.
CASES = [
    ("y = Softmax(x)", 7, [17, 11]),
    ("y = Softmax <axis = 3> (x)", 11, [13, 23, 7]),
    ("y = LogSoftmax <axis = 2> (x)", 11, [13, 9]),
    ("y = Hardmax <axis = 2> (x)", 11, [17]),
    ("y = Softmax <axis = 1> (x)", 13, [11]),
    ("y = Clip <min = -0.5> (x)", 7, [11, 17, 7]),
    ("y = Pad <pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5> (x)", 7, [11, 23, 7]),
    ("y = Slice <starts = [1], ends = [-1], axes = [2]> (x)", 7, [10, 17, 9]),
    ("y, i = TopK <k = 2> (x)", 7, [17, 7]),
    ("y = Dropout <ratio = 0.2> (x)", 7, [17, 7]),
    ("y, z = Split <axis = 1> (x)", 7, [13, 18, 11]),
    ("y, z = Split <axis = 1, split = [3, 1]> (x)", 7, [18, 7]),
    ("z, y = Split <axis = -1, num_outputs = 2> (x)", 18, [17, 9]),
    ("t = Unsqueeze <axes = [-1]> (x) y = Squeeze <axes = [4]> (t)", 11, [13, 9]),
    ("t = ReduceSum <axes = [1]> (x) y = ReduceMean <axes = [-1]> (t)", 11, [13, 18, 9]),
    ("y = ReduceMax(x)", 7, [20, 7]),
    ("y = BatchNormalization <spatial = 1> (x, w, w, w, w)", 7, [17, 7]),
    ("y = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (x)", 7, [9, 10, 17]),
    ('y = Upsample <mode = "linear"> (x, grow)', 9, [11, 19]),
    ("y = Resize(x, grow)", 10, [17, 11, 10]),
    ("y = Resize(x, shrink)", 10, [11, 17, 10]),
    ("y = Scatter <axis = 2> (x, corner, nine)", 9, [17, 10]),
    ("y = RoiAlign <output_height = 2, output_width = 2> (x, box, first)", 10, [17, 15]),
    ('y = GridSample <mode = "bicubic"> (x, grid)', 16, [20, 17]),
    ("t = Unsqueeze(x, last) y = DFT(t)", 17, [20, 17]),
    ("t = Unsqueeze(x, last) y = DFT(t)", 20, [17]),
    ("y = GroupNormalization <num_groups = 2> (x, pair, pair)", 18, [21]),
    ("t = Flatten(x) y = Gemm <transB = 1> (t, t)", 11, [7]),
    ("y = Gelu(x)", 20, [17, 13]),
    ("y = LayerNormalization(x, row, row)", 17, [13]),
    ("y = RMSNormalization(x, row)", 23, [18]),
    ('y = Resize <mode = "nearest"> (x, "", whole)', 13, [10, 9, 7]),
]


@pytest.mark.parametrize(("nodes", "opset", "route"), CASES)
def test_conversion_keeps_results(optimize, tmp_path, nodes, opset, route):
    original = tmp_path / "model.onnx"
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": {opset}]>
        g (float[2, 4, 6, 5] x) => (y) {CONSTANTS} {{ {nodes} }}""")
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, original)
    feed = {"x": np.random.default_rng(0).standard_normal((2, 4, 6, 5), np.float32)}
    current = original
    for target in route:
        current = optimize(current, "--opset", target, "--target", "onnx", "--no-verify").model
        assert opsets(current)[""] == target
        check_results(original, current, [feed])


def test_a_softmax_over_the_last_axis_stays_one_node(optimize, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 6, opset_import: ["": 11]>
        g (float[B, 4, S] x) => (float[B, 4, S] y) { t = Exp(x) y = Softmax <axis = 2> (t) }""")
    onnx.save(model, tmp_path / "model.onnx")
    output = optimize(tmp_path / "model.onnx", "--opset", 17).model
    assert count_ops(output) == {"Exp": 1, "Softmax": 1}


def save(path, text, opset, ir_version=8):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>'
    onnx.save(onnx.parser.parse_model(f"{header} g {text}"), path)
    return path


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


ANY_SIZES = [(2, 6, 5, 4), (1, 6, 2, 3)]
EMPTY_SIZES = [*ANY_SIZES, (2, 6, 0, 4), (0, 6, 5, 4)]
SIZES = "b = Shape <end = 1> (x)  h = Shape <start = 2, end = 3> (x)  w = Shape <start = 3> (x)"
DYNAMIC_CONSTANTS = """<int64[1] six = {6}, float[6] gain = {1, 2, 3, 4, 5, 6},
    float[2] twice = {2, 3}, int64[2] last_two = {-1, 2}, int64[4] pads = {1, 2, 3, 0},
    int64 step = {2}, float[4] window = {0.1, 0.9, 1, 0.3}, int64[3] signal = {0, -1, 1},
    int64[3] none = {0, 7, 0}, int64[1] zero = {0}, int64[1] two = {2}, int64[1] last = {3}>"""
PLACES = "s = Sign(x)  i = Cast <to = 7> (s)"
ALLOWING_ZERO = "y = Reshape <allowzero = 1> (x, t)"


@pytest.mark.parametrize(
    ("nodes", "opset", "sizes"),
    [
        ("y = GroupNormalization <num_groups = 2> (x, gain, gain)", 21, ANY_SIZES),
        ("z, y = Split <axis = 2, num_outputs = 2> (x)", 18, ANY_SIZES),
        ('y = Resize <mode = "linear", axes = [3, 2]> (x, "", twice)', 18, ANY_SIZES),
        ('y = Pad(x, pads, "", last_two)', 18, ANY_SIZES),
        ('y = Pad <mode = "wrap"> (x, pads, "", last_two)', 19, ANY_SIZES),
        (f'{PLACES}  y = ScatterElements <axis = 1, reduction = "add"> (x, i, x)', 16, ANY_SIZES),
        (f'{PLACES}  y = ScatterElements <axis = 1, reduction = "max"> (x, i, x)', 18, ANY_SIZES),
        ("y = Trilu <upper = 0> (x, step)", 14, EMPTY_SIZES),
        ("y = Attention <is_causal = 1> (x, x, x)", 23, ANY_SIZES),
        ("t = Reshape(x, signal)  y = STFT(t, step, window)", 17, ANY_SIZES),
        ("g = Slice(x, zero, two, last)  y = GridSample(x, g)", 20, ANY_SIZES),
        (f"{SIZES}  t = Concat <axis = 0> (b, h, six, w)  {ALLOWING_ZERO}", 15, EMPTY_SIZES[:3]),
        (f"{SIZES}  t = Concat <axis = 0> (h, w, b, six)  {ALLOWING_ZERO}", 15, EMPTY_SIZES),
        ("e = Slice(x, zero, zero, two)  y = Reshape <allowzero = 1> (e, none)", 14, ANY_SIZES),
    ],
)
def test_dynamic_axes_come_down_to_13(optimize, tmp_path, nodes, opset, sizes):
    graph = f"(float[B, 6, H, W] x) => (float[] y) {DYNAMIC_CONSTANTS} {{ {nodes} }}"
    original = save(tmp_path / "model.onnx", graph, opset)
    output = optimize(original, "--opset", 13, "--target", "onnx").model
    check_results(original, output, [{"x": floats(*shape)} for shape in sizes])


def test_a_hidden_row_of_lowered_attention_is_zero(optimize, tmp_path):
    graph = "(float[B,2,3,4] x, bool[3,3] mask) => (float[B,2,3,4] y) { y = Attention(x,x,x,mask) }"
    output = optimize(save(tmp_path / "model.onnx", graph, 23), "--opset", 17).model
    x, mask = floats(2, 2, 3, 4), np.array([[1, 0, 0], [0, 0, 0], [0, 0, 1]], bool)
    (y,) = open_session(output).run(None, {"x": x, "mask": mask})
    np.testing.assert_allclose(y, x * mask.any(1)[:, None], atol=1e-6)


def test_a_flat_row_of_a_lowered_layer_norm_is_its_bias(optimize, tmp_path):
    graph = "(float[B,4] x) => (float[B,4] y) <float[4] w = {1,2,3,4}> "
    model = save(tmp_path / "model.onnx", graph + "{ y = LayerNormalization(x, w, w) }", 17)
    x = np.float32([[1000.1], [-333.3], [77.7]]).repeat(4, 1)
    (y,) = open_session(optimize(model, "--opset", 13).model).run(None, {"x": x})
    np.testing.assert_allclose(y, [[1, 2, 3, 4]] * 3, atol=1e-2)


@pytest.mark.parametrize("flags", [[], ["--opset", 13]])
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Add <broadcast = 1, axis = 1> (x, w)", lambda x, w: x + w[:, None, None]),
        ("y = Mul <broadcast = 1> (x, w)", lambda x, w: x * w),
        ("y = PRelu(x, w)", lambda x, w: np.where(x < 0, x * w[:, None, None], x)),
        (
            "t = Mul <broadcast = 1, axis = 2> (x, w)  y = Sub <broadcast = 1, axis = 1> (t, w)",
            lambda x, w: x * w[:, None] - w[:, None, None],
        ),
    ],
)
def test_broadcasting_before_opset_7_starts_at_its_axis(optimize, tmp_path, nodes, expected, flags):
    graph = f"(float[B,3,3,W] x) => (float[B,3,3,W] y) <float[3] w = {{1,2,3}}> {{ {nodes} }}"
    result = optimize(save(tmp_path / "model.onnx", graph, 6), "--require=verified", *flags)
    x = floats(2, 3, 3, 3)
    (y,) = open_session(result.model).run(None, {"x": x})
    np.testing.assert_allclose(y, expected(x, np.float32([1, 2, 3])), rtol=1e-6)


@pytest.mark.parametrize(("opset", "ir_version"), [(21, 10), (17, 8), (13, 7), (7, 4)])
def test_the_ir_version_drops_with_the_opset(optimize, tmp_path, opset, ir_version):
    model = save(tmp_path / "model.onnx", "(float[3] x) => (float[3] y) { y = Exp(x) }", 24, 12)
    assert onnx.load(optimize(model, "--opset", opset).model).ir_version == ir_version


@pytest.mark.parametrize(
    ("nodes", "opset", "cause"),
    [
        ("y = AveragePool <kernel_shape = [2], dilations = [2]> (x)", 19, "'dilations'"),
        ("y = Dropout(x)", 6, "training mode"),
        ("y = ImageScaler(x)", 1, "not a standard operator"),
    ],
)
def test_a_node_without_an_equivalent_is_named(optimize, tmp_path, nodes, opset, cause):
    model = save(tmp_path / "model.onnx", f"(float[1,3,5] x) => (float[] y) {{ {nodes} }}", opset)
    message = optimize(model, "--opset", 13, status=2).stderr
    assert "node 'y'" in message and cause in message


@pytest.mark.parametrize("operator", ["RandomUniformLike", "Bernoulli"])
def test_no_operator_is_raised_past_its_last_kernel(optimize, tmp_path, operator):
    graph = f"(float[3] x) => (float[3] y) {{ y = {operator}(x) }}"
    model = save(tmp_path / "model.onnx", graph, 17)
    assert f"{operator} node 'y'" in optimize(model, "--opset", 23, status=2).stderr
    open_session(optimize(model, "--opset", 21).model)
    assert opsets(optimize(model, "--opset", 23, "--target", "onnx").model)[""] == 23
