"""Multiply-adds, in `inspect` and in the summary."""

import onnx
import onnx.parser
import pytest
from oracle import CORPUS

BRANCHES = """If(c) <then_branch = t () => (float[?, ?] u) { u = MatMul(a, b) },
    else_branch = e () => (float[?, ?] v) { m = MatMul(a, b)  v = MatMul(m, b) }>"""
LOOP = """Loop(n, , a) <body = step (int64 i, bool go, float[3, 5] s) => (bool on, float[3, 5] r)
    { on = Identity(go)  r = MatMul(s, b) }>"""


@pytest.mark.parametrize(
    ("inputs", "nodes", "count"),
    [
        ("float[B, S, 4] a, float[4, 2] b", "y = MatMul(a, b)", 128 * 4 * 2),
        ("float[5, 3] a, float[5, 2] b", "y = Gemm<transA = 1>(a, b)", 30),
        ("float[2, 3, 4] a, float[4, 5] b", 'y = Einsum<equation = "bij,jk->bik">(a, b)', 120),
        ("float[1, 4, 5, 5] a, float[6, 2, 3, 3] b", "y = Conv<group = 2>(a, b)", 6 * 9 * 18),
        ("float[1, 4, 5] a, float[4, 2, 3] b", "y = ConvTranspose<strides = [2]>(a, b)", 120),
        (
            "float[7, 1, 3] a, float[1, 8, 3] w, float[1, 8, 2] r",
            "y = LSTM<hidden_size = 2>(a, w, r)",
            280,
        ),
        (
            "bool[3] m, float[3, 5] a, float[5, 2] b",
            "i = NonZero(m) r = Gather(a, i) y = MatMul(r, b)",
            30,
        ),
        ("float[3, 5] a, float[5, 5] b, bool c", f"y = {BRANCHES}", 150),
        ("float[3, 5] a, float[5, 5] b", f"n = Constant<value = int64 {{4}}>() y = {LOOP}", 300),
        ("float[3, 5] a, float[5, 5] b, int64 n", f"y = {LOOP}", None),
    ],
)
def test_inspect_counts_each_kind_of_layer(cli, tmp_path, inputs, nodes, count):
    text = f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => (float[] y) {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    lines = cli("inspect", tmp_path / "model.onnx").stdout.splitlines()
    shown = [line.split()[1] for line in lines if line.startswith("Multiply-adds")]
    assert shown == ([f"{count:,}"] if count else [])


@pytest.mark.parametrize("case", ["distilbert", "gpt2_past"])
@pytest.mark.parametrize("flags", [[], ["--target", "onnx", "--opset", 23]])
def test_fused_attention_counts_as_what_it_replaced(optimize, case, flags):
    result = optimize(CORPUS[case].model, "--no-verify", *flags)
    counts = result.report["multiply_adds"]
    assert result.report["attention"]["fused"] > 0
    assert counts["after"] == counts["before"] > 0
    assert "multiply-adds" in result.stdout
