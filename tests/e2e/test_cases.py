"""Every trap and corpus model, with the verifier off so that nothing hides an unsound rule."""

import onnxruntime
import pytest
from oracle import (
    CORPUS,
    TRAPS,
    all_nodes,
    check_results,
    check_rewrite,
    count_fused_attention,
    count_ops,
    opsets,
)

CASES = CORPUS | TRAPS


def contents(model):
    return {path.name: path.read_bytes() for path in model.parent.iterdir()}


def size_with_data(model):
    return sum(path.stat().st_size for path in model.parent.glob(f"{model.name}*"))


@pytest.mark.parametrize("target", ["onnxruntime", "onnx"])
@pytest.mark.parametrize("name", CASES)
def test_output_is_right_and_stable(optimize, name, target):
    case, flags = CASES[name], ("--target", target, "--no-verify")
    output = optimize(case.model, *flags).model

    check_rewrite(case, output)
    assert size_with_data(output) <= 1.1 * size_with_data(case.model) + 16384
    if target == "onnx":
        assert opsets(output).items() <= opsets(case.model).items()
    assert contents(optimize(case.model, *flags).model) == contents(output), "not deterministic"
    assert contents(optimize(output, *flags).model) == contents(output), "not idempotent"


def test_attention_with_quantized_scores_is_left_and_says_why(optimize):
    result = optimize(CORPUS["bert_qdq"].model, "--no-verify", "--explain")

    assert count_ops(result.model)["Softmax"] == 2
    assert "attention, 2 times [quantized]" in result.stdout


@pytest.mark.parametrize(
    "name", [name for name in CORPUS if CORPUS[name].facts["attention"] and name != "bert_qdq"]
)
def test_all_attention_is_fused(optimize, name):
    output = optimize(CORPUS[name].model, "--no-verify", "--require", "attention").model

    assert count_fused_attention(output) == CORPUS[name].facts["attention"]
    assert "Softmax" not in {node.op_type for node in all_nodes(output, ["unfused_attention"])}


@pytest.mark.parametrize("name", CORPUS)
def test_no_shape_is_left_when_every_axis_is_fixed(optimize, name):
    case = CORPUS[name]
    feed = case.feeds()[1]
    shapes = [f"{key}:{list(array.shape)}" for key, array in feed.items() if array.ndim]
    flags = [word for shape in shapes for word in ("--input-shape", shape.replace(" ", ""))]
    output = optimize(case.model, "--no-verify", *flags).model

    assert count_ops(output)["Shape"] == 0
    check_results(case.model, output, [feed], tolerance=case.facts.get("tolerance"))


@pytest.mark.parametrize("name", ["llama_attention_torchscript", "llama_attention_dynamo"])
def test_a_mask_that_only_broadcasts_may_have_one_row(optimize, name):
    case = CORPUS[name]
    output = optimize(case.model, "--no-verify", "--require", "attention").model
    feed = case.feeds()[1]
    feed["attention_mask"] = feed["attention_mask"][:, :, -1:]

    check_results(case.model, output, [feed])


@pytest.mark.parametrize("name", CORPUS)
def test_a_portable_output_hides_no_fusion_from_onnx_runtime(optimize, tmp_path, name):
    def as_loaded(model):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
        options.log_severity_level = 4
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return count_ops(tmp_path / "loaded.onnx")

    before = as_loaded(CORPUS[name].model)
    after = as_loaded(optimize(CORPUS[name].model, "--target", "onnx", "--no-verify").model)

    assert after.total() <= before.total()
    # What is left of normalizations, activations and attention that it did not fuse.
    for op in ("ReduceMean", "Erf", "Tanh", "Sigmoid", "Relu", "Softmax"):
        assert after[op] <= before[op], op
