"""--rules: rewrites in ONNX's text syntax."""

import re

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import ROOT, all_nodes, check_results, count_ops, opsets

MANUAL = re.search(r"```text\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)[1]
HEADER = '<domain: "rules", opset_import: ["": 17, "acme": 3]>\n'
SOFTPLUS = "e = Exp(x)  s = Add(one, e)  y = Log(s)"
X = np.random.default_rng(0).standard_normal((3, 4))


def pair(pattern, result, name="mine", signature="<a> (x) => (y)"):
    return (
        f"{HEADER}{name}_from {signature} {{ {pattern} }}\n"
        f"{HEADER}{name}_to {signature} {{ {result} }}\n"
    )


@pytest.fixture
def apply(optimize, tmp_path):
    def run(rules, nodes, *flags, dtype="float", status=0, runs=True):
        one = {"float16": 15360}.get(dtype, 1)
        model = onnx.parser.parse_model(
            f"""<ir_version: 8, opset_import: ["": 17]> g ({dtype}[n,4] x) => ({dtype}[n,4] y)
            <{dtype} one = {{{one}}}, float zero = {{0}}, float fifth = {{0.2}}> {{ {nodes} }}"""
        )
        onnx.save(model, tmp_path / "in.onnx")
        (tmp_path / "my.rules").write_text(rules)
        result = optimize(
            tmp_path / "in.onnx", "--rules", tmp_path / "my.rules", *flags, status=status
        )
        if status == 0 and runs:
            feed = {"x": X.astype({"float": "float32"}.get(dtype, dtype))}
            check_results(tmp_path / "in.onnx", result.model, [feed])
        return result

    return run


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_rule_is_applied_counted_and_verified(apply, dtype):
    result = apply(MANUAL, SOFTPLUS, dtype=dtype)
    assert count_ops(result.model) == {"Softplus": 1}
    assert result.report["fused"] == {"softplus": 1}
    assert result.report["verification"]["status"] == "passed"


def test_a_rule_can_be_skipped(apply):
    assert count_ops(apply(MANUAL, SOFTPLUS, "--skip", "softplus").model)["Exp"] == 1


def test_a_constant_becomes_an_attribute(apply):
    result = apply(MANUAL, "g = Greater(x, zero)  m = Mul(fifth, x)  y = Where(g, x, m)")
    assert count_ops(result.model) == {"LeakyRelu": 1}


@pytest.mark.parametrize("node", ["LeakyRelu<alpha = 0.3>", "LeakyRelu"])
@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_an_attribute_or_its_default_is_carried_over(apply, node, dtype):
    rules = pair(
        "y = LeakyRelu<alpha: float = @a>(x)",
        "s = Constant<value_float: float = @a>()  y = PRelu(x, s)",
    )
    result = apply(rules, f"y = {node}(x)", dtype=dtype)
    assert count_ops(result.model) == {"PRelu": 1}


def test_omitted_inputs_and_several_results_match(apply):
    rules = pair(
        'c = Clip(x, "", top)  p, q = Split<axis = 1>(c)  y = Concat<axis = 1>(p, q)',
        "y = Min(x, top)",
        signature="(x, top) => (y)",
    )
    nodes = 'c = Clip(x, "", one)  p, q = Split<axis = 1>(c)  y = Concat<axis = 1>({})'
    assert count_ops(apply(rules, nodes.format("p, q")).model) == {"Min": 1}
    assert "mine" not in apply(rules, nodes.format("q, p")).report["fused"]


@pytest.mark.parametrize(
    ("pattern", "result", "code"),
    [
        ("y = Elu(x)", "y = Celu(x)", "other-attribute"),
        ("y = Elu<alpha = 3.0>(x)", "y = Celu(x)", "other-attribute"),
        ("y = Elu<alpha: float = @a>(x)", "y = Relu<alpha: float = @a>(x)", "not-valid"),
        ("y = Elu<alpha: float = @a>(x)", "y = Not(x)", "not-valid"),
        ("y = Elu<alpha: float = @a>(x)", "y = ReduceSum<keepdims = 0>(x)", "other-shape"),
    ],
)
def test_a_decline_is_explained(apply, pattern, result, code):
    output = apply(pair(pattern, result), "y = Elu<alpha = 2.0>(x)", "--explain")
    assert f"mine, 1 time [{code}]" in output.stdout


def test_a_wrong_rule_is_rolled_back(apply):
    result = apply(pair("y = Tanh(x)", "y = Softsign(x)"), "t = Tanh(x)  y = Exp(t)")
    assert [entry["rule"] for entry in result.report["rolled_back"]] == ["mine"]
    assert count_ops(result.model) == {"Tanh": 1, "Exp": 1}


def test_a_custom_operator_is_checked_by_its_pattern(apply):
    rules = pair("e = Elu<alpha: float = @a>(x)  y = Abs(e)", "y = acme.Fast<k: float = @a>(x)")
    rules += pair("y = Tanh(x)", "y = Softsign(x)", name="wrong")
    result = apply(rules, "e = Elu<alpha = 2.0>(x)  a = Abs(e)  y = Tanh(a)", runs=False)

    fast, tanh = all_nodes(result.model)
    assert (fast.domain, fast.op_type, fast.attribute[0].f) == ("acme", "Fast", 2)
    assert tanh.op_type == "Tanh"
    assert opsets(result.model)["acme"] == 3
    assert result.report["verification"]["status"] == "passed"
    assert "as its body" in result.stdout


def test_a_declined_rule_imports_no_domain(apply):
    result = apply(pair("y = Tanh(x)", "y = acme.Fast(x)"), "t = Tanh(x)  y = Floor(t)")
    assert "acme" not in opsets(result.model)


@pytest.mark.parametrize(
    ("rules", "names"),
    [
        (pair("y = Abs(x)", "n = Sin(x)  y = Abs(n)"), ["mine"]),
        (pair("y = Abs(x)", "a = Abs(x)  y = Identity(a)"), ["mine"]),
        (
            pair("y = Abs(x)", "y = Sin(x)") + pair("y = Sin(x)", "y = Abs(x)", name="back"),
            ["back", "mine"],
        ),
    ],
    ids=["grows", "returns", "undone"],
)
def test_rules_that_never_settle_are_named(apply, rules, names):
    message = apply(rules, "y = Abs(x)", status=2).stderr
    assert "never settle" in message
    assert all(name in message for name in names)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (pair("y = Abs(x)", "y = Abs(x"), "my.rules:4:"),
        (pair("y = Abs(x)", "y = Abss(x)"), "my.rules:3:1: in mine_to, Abss is no operator"),
        (pair("y = Abs(z)", "y = Abs(x)"), "my.rules:1:1: in mine_from, Abs node 'y' reads"),
        (pair("y = Abs(x)", "y = Elu<alpha: float = @a>(x)"), "does not bind @a"),
        (pair("n = Neg(x)  y = Abs(x)", "y = Abs(x)"), "'n' does not lead"),
        (HEADER + "lone_from (x) => (y) { y = Abs(x) }", "lone_from has no lone_to"),
        (HEADER + "lone (x) => (y) { y = Abs(x) }", "does not end in _from or _to"),
        ("# nothing\n", "holds no rule"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_file_is_refused_with_the_place(apply, rules, message):
    assert message in apply(rules, "y = Abs(x)", status=2).stderr
