"""Every trap and corpus model, with the verifier off so that nothing hides an unsound rule."""

import pytest
from oracle import CORPUS, TRAPS, check_rewrite, count_fused_attention, count_ops, opsets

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


@pytest.mark.parametrize("name", [name for name in CORPUS if CORPUS[name].facts["attention"]])
def test_all_attention_is_fused(optimize, name):
    output = optimize(CORPUS[name].model, "--no-verify", "--require", "attention").model

    assert count_fused_attention(output) == CORPUS[name].facts["attention"]
    assert count_ops(output)["Softmax"] == 0
