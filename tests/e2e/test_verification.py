"""Verification needs no help and raises no false alarm."""

import numpy as np
import onnx.parser
import pytest
from oracle import CORPUS, TRAPS

CASES = CORPUS | TRAPS


@pytest.mark.parametrize("name", CASES)
def test_every_model_passes_with_nothing_rolled_back(optimize, name):
    report = optimize(CASES[name].model, "--threads", 1).report

    assert report["rolled_back"] == []
    assert report["verification"]["status"] == (
        "partial" if name == "custom_domain_ops" else "passed"
    )
    if name in CORPUS and "static" not in name:
        assert len({trial["sizes"] for trial in report["verification"]["trials"]}) >= 3


@pytest.mark.parametrize("name", [name for name in CORPUS if "past" in name and "no_" not in name])
def test_decoders_are_checked_with_an_empty_and_a_filled_cache(optimize, name):
    trials = optimize(CORPUS[name].model, "--threads", 1).report["verification"]["trials"]

    sizes = [dict(part.split("=") for part in trial["sizes"].split(", ")) for trial in trials]
    assert all(int(at["total"]) == int(at["past"]) + int(at["seq"]) for at in sizes)
    assert {at["past"] == "0" for at in sizes} == {True, False}


def test_a_partial_check_writes_the_model_but_does_not_meet_require_verified(optimize):
    model = TRAPS["custom_domain_ops"].model
    result = optimize(model)

    assert result.model.exists()
    assert "partial" in result.stderr
    assert result.report["verification"]["unchecked"]
    assert not optimize(model, "--require", "verified", status=1).model.exists()


def test_a_roll_back_warns_and_saves_a_reproducer(cli, optimize, tmp_path):
    exact = ("--rtol", 0, "--atol", 0)  # which makes a fault of any change in rounding
    model, folder = CORPUS["resnet_batchnorm"].model, tmp_path / "1"
    result = optimize(model, *exact, "--reproducer", tmp_path)

    first = result.report["rolled_back"][0]
    assert f"rolled back {first['kind']} at '{first['node']}'" in result.stderr
    assert result.report["verification"]["max_error"] == 0
    assert first["reproducer"] == str(folder)
    pair = folder / "before.onnx", folder / "after.onnx"
    for part in pair:
        onnx.checker.check_model(part)
        assert len(onnx.load(part).graph.node) <= 3
    cli("diff", *pair, "--inputs", folder, *exact, status=1)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_given_feeds_are_converted_and_checked_too(optimize, tmp_path, save):
    case = CORPUS["llama_attention_torchscript"]
    other_type = {"f": np.float64, "i": np.int32}
    feeds = {name: a.astype(other_type[a.dtype.kind]) for name, a in case.feeds()[1].items()}
    save(tmp_path / "feeds.npz", **feeds)
    verification = optimize(case.model, "--inputs", tmp_path / "feeds.npz").report["verification"]

    assert verification["status"] == "passed"
    assert [trial["given"] for trial in verification["trials"]][:2] == [True, False]
    assert len(verification["remarks"]) == len(feeds)


def test_a_very_deep_graph_is_verified(optimize, tmp_path):
    depth = 20_000
    ops = ("Sin", "Identity", "Neg", "Neg")
    body = "\n".join(f"v{i + 1} = {ops[i % 4]}(v{i})" for i in range(depth))
    header = '<ir_version: 8, opset_import: ["" : 18]>'
    source = f"{header} g (float[n,4] v0) => (float[n,4] v{depth}) {{ {body} }}"
    onnx.save(onnx.parser.parse_model(source), tmp_path / "deep.onnx")

    assert optimize(tmp_path / "deep.onnx").report["verification"]["status"] == "passed"


def save(path, source):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {source}'), path)
    return path


def test_a_chain_of_attention_is_fused_whole_and_its_headline_says_that_outputs_moved(
    optimize, tmp_path
):
    layer = "s{0} = MatMul(q{0}, k) p{0} = Softmax(s{0}) q{1} = MatMul(p{0}, v)"
    body = " ".join(layer.format(i, i + 1) for i in range(24))
    source = f"""(float[B,2,S,4] q0, float[B,2,4,S] k, float[B,2,S,4] v) => (float[B,2,S,4] q24)
        {{ {body} }}"""
    result = optimize(save(tmp_path / "chain.onnx", source), "--max-growth", "unlimited")

    assert result.report["rolled_back"] == []
    assert result.report["attention"] == {"fused": 24, "unfused": 0}
    assert "each step agrees, but the outputs moved by" in result.stdout
    assert "verified" not in result.stdout


def test_an_axis_that_is_dynamic_in_name_only_is_in_the_headline(optimize, tmp_path):
    source = """(float[batch,seq] x) => (float[batch,seq] y) <float[3] table = {1, 2, 3}> {
        y = Add(x, table) }"""
    result = optimize(save(tmp_path / "pinned.onnx", source))

    assert "verified, but only at seq=3" in result.stdout
    (pinned,) = result.report["verification"]["pinned_axes"]
    assert (pinned["axis"], pinned["size"]) == ("seq", 3)
    assert "Add node 'y'" in pinned["reason"]


def test_fusions_in_both_branches_of_an_if_are_measured(optimize, tmp_path):
    source = """(float[B,8] x, bool go) => (float[B,8] y)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        y = If(go) <
          then_branch = a () => (float[B,8] g) {
            d = Div(x, root) e = Erf(d) s = Add(e, one) m = Mul(x, s) g = Mul(m, half) },
          else_branch = b () => (float[B,8] g) { s = Sigmoid(x) g = Mul(x, s) }> }"""
    page = tmp_path / "report.html"
    fused = optimize(save(tmp_path / "branches.onnx", source), "--report", page).report["fused"]

    assert len(fused) == 2
    assert page.read_text().count("kernel time ") == page.read_text().count("· error ") == 2


@pytest.mark.parametrize(("mask_rows", "named"), [("rows", True), ("S", False)])
def test_only_axes_that_are_named_apart_are_to_be_named_alike(optimize, tmp_path, mask_rows, named):
    source = f"""(float[1,2,S,4] q, float[1,2,4,T] k, float[1,2,T,4] v, float[1,1,{mask_rows},T] m,
        float[1,2,T,4] u) => (float[?,?,?,?] y, float[?,?,?,?] z) {{
        s = MatMul(q, k)  b = Add(s, m)  p = Softmax(b)  y = MatMul(p, v)
        s2 = MatMul(u, k)  p2 = Softmax(s2)  c = MatMul(p2, u)  r = ReduceMax(p2)
        z = Add(c, r) }}"""
    printed = optimize(save(tmp_path / "hints.onnx", source), "--explain").stdout

    assert ("axes 'S' and 'rows' are always equal" in " ".join(printed.split())) == named
    assert "read-elsewhere" in printed
    assert "export the model without" not in printed
