"""--opset keeps the meaning of every operator that changed between opsets, in both directions."""

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import check_results, count_ops, opsets

CONSTANTS = """<float[4] grow = {1, 1, 1.5, 2.6}, float[4] shrink = {1, 1, 0.6, 0.7},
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


def test_an_operator_without_an_equivalent_is_named(cli, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 14]>
        g (float[3, 3] x) => (float[3, 3] y) { y = Trilu(x) }""")
    onnx.save(model, tmp_path / "model.onnx")
    result = cli("model.onnx", "out.onnx", "--opset", 13, cwd=tmp_path, status=2)
    assert "Trilu" in result.stderr
