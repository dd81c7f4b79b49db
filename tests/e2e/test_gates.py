"""A run must not pass for a reason other than the one that the user asked about."""

import onnx
import onnx.parser
import pytest
from oracle import count_ops

ATTENTION = "s = MatMul(q, q)  i = Identity(s)  p = Softmax(i)  y = MatMul(p, q)"
PORTS = "(float[B,2,4,4] q) => (float[B,2,4,4] y)"


def save(tmp_path, text, imports='"": 17'):
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {text}")
    onnx.save(model, tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def test_attention_is_not_met_at_an_unknown_opset(optimize, tmp_path):
    model = save(tmp_path, f"{PORTS} {{ {ATTENTION} }}", '"": 99')
    assert "opset 99" in optimize(model, "--require=attention", status=1).stderr


def test_attention_is_not_met_where_no_pass_looked(optimize, tmp_path):
    model = save(tmp_path, f"{PORTS} {{ {ATTENTION} }}")
    result = optimize(model, "--require=attention", "--only=norms", status=1)
    assert "1 of 1 attention block" in result.stderr


def test_attention_is_not_met_in_a_function_that_stays(optimize, tmp_path):
    function = f'<domain: "own", opset_import: ["": 11]> Block (q) => (y) {{ {ATTENTION} }}'
    model = save(tmp_path, f"{PORTS} {{ y = own.Block(q) }} {function}", '"": 17, "own": 1')
    assert "function" in optimize(model, "--require=attention", status=1).stderr


@pytest.mark.parametrize("flags", [["--input-shape=x:2,5"], ["--dim", "W=5", "--no-verify"]])
def test_sizes_that_the_graph_cannot_run_name_the_node(optimize, tmp_path, flags):
    weights = "<float[3,1] w = {1, 2, 3}>"
    model = save(tmp_path, f"(float[B,W] x) => (float[B,1] y) {weights} {{ y = MatMul(x, w) }}")
    result = optimize(model, *flags, status=2)
    assert "MatMul node 'y'" in result.stderr
    assert not result.model.exists()


def test_a_check_that_was_skipped_is_said_even_when_quiet(optimize, tmp_path):
    huge = "float[2000,1000,1000]"
    model = save(tmp_path, f"({huge} x) => ({huge} y) {{ a = Neg(x)  y = Neg(a) }}")
    assert "warning: nothing could be verified" in optimize(model, "-q").stderr
    assert optimize(model, "-q", "--no-verify").stderr == ""


def test_fewer_nodes_that_take_more_bytes_are_written(optimize, tmp_path):
    """An operator of another domain has a longer name than the two nodes that it replaces."""
    model = save(tmp_path, "(float[2] x) => (float[2] y) { s = Sigmoid(x)  y = Mul(x, s) }")
    result = optimize(model, "--max-growth=0")
    assert result.model.stat().st_size > model.stat().st_size
    assert count_ops(result.model) == {"QuickGelu": 1}
