"""The Python package, run from the checkout. tests/packages tries the wheel."""

import numpy as np
import onnx
import pytest
from oracle import CORPUS, check_rewrite, count_fused_attention

import onnx_opt

BERT = CORPUS["distilbert"]


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "my": 1]> {graph}')


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_a_proto_comes_back_optimized_and_the_original_is_untouched(tmp_path):
    original = onnx.load(BERT.model)
    model, report = onnx_opt.optimize(original, inputs=BERT.feeds(), require=["verified"])

    assert original == onnx.load(BERT.model)
    assert report["nodes_after"] == len(model.graph.node) < report["nodes_before"]
    check_rewrite(BERT, saved(model, tmp_path))


def test_paths_in_and_out(tmp_path):
    output, page = tmp_path / "-out.onnx", tmp_path / "report.md"
    result = onnx_opt.optimize(str(BERT.model), output, verify=False, reports=page, seed=0)

    assert result.model == onnx.load(output)
    assert result.report["verification"]["status"] == "skipped"
    assert count_fused_attention(output) == 2
    assert page.exists()


def test_external_data_is_loaded_before_its_folder_goes(tmp_path):
    case = CORPUS["vit_external_data"]

    check_rewrite(case, saved(onnx_opt.optimize(case.model).model, tmp_path))


def test_names_need_no_escaping():
    model = parse(
        'g (float[n,m] "a:b, c", float[k] file) => (float[n,m] y) { y = Add("a:b, c", file) }'
    )
    feeds = {"a:b, c": np.ones((2, 3)), "file": [1, 2.5, 3]}
    result, _ = onnx_opt.optimize(
        model, input_shapes={"a:b, c": (np.int64(2), None)}, dims={"m": 3}, inputs=feeds
    )

    assert [axis.dim_value for axis in result.graph.input[0].type.tensor_type.shape.dim] == [2, 3]


def test_errors_carry_the_message_of_the_command_line(cli, tmp_path):
    with pytest.raises(onnx_opt.OnnxOptError) as raised:
        onnx_opt.optimize(BERT.model, skip="atention")

    printed = cli(BERT.model, tmp_path / "out.onnx", "--skip", "atention", status=2).stderr
    assert printed == f"error: {raised.value}\n"


def test_a_failed_check_has_its_own_type_and_a_report():
    with pytest.raises(onnx_opt.CheckFailedError, match="Softmax=2") as raised:
        onnx_opt.optimize(BERT.model, require="Softmax=2")

    assert raised.value.report["nodes_after"] > 0


def test_a_partial_check_warns():
    model = parse("g (float[2] x) => (float[2] y) { t = Identity(x) y = my.Thing(t) }")

    with pytest.warns(onnx_opt.OnnxOptWarning, match="Thing"):
        assert onnx_opt.optimize(model).report["verification"]["status"] == "partial"


def test_diff():
    relu, tanh = (
        parse(f"g (float[n] x) => (float[n] y) {{ y = {op}(x) }}") for op in ("Relu", "Tanh")
    )

    assert onnx_opt.diff(relu, relu, dims={"n": 5})["equivalent"]
    assert onnx_opt.diff(relu, tanh)["first_divergence"]["a"] == "y"


def test_bench():
    report = onnx_opt.bench(BERT.model, onnx.load(BERT.model), inputs=BERT.feeds()[0], runs=3)

    assert [0 < model["min_ms"] <= model["median_ms"] for model in report["models"]] == [True, True]
    assert len(onnx_opt.bench(BERT.model, optimize=False, runs=1, threads=1)["models"]) == 1
