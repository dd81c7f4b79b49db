"""`onnx-opt bench`: what it reports. How fast anything is belongs to the benchmarks."""

import json

import onnx
import onnx.parser
import pytest
from oracle import CORPUS, count_ops

BERT = CORPUS["bert_eager_torchscript"]


@pytest.fixture
def bench(cli, tmp_path):
    def run(*arguments):
        result = cli("bench", *arguments, "--runs", 4, "--report", tmp_path / "bench.json")
        return result.stdout, json.loads((tmp_path / "bench.json").read_text())

    return run


def save(path, graph):
    header = '<ir_version: 8, opset_import: ["": 17, "custom": 1]>'
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return path


def test_one_model_is_timed_against_its_optimized_form(bench):
    shown, report = bench(BERT.model, "--inputs", BERT.folder / "feeds_0.npz", "--threads", 2)

    assert "own executor" in shown
    assert report["threads"] == 2
    for model in report["models"]:
        assert model["runs"] == 4
        assert 0 < model["min_ms"] <= model["median_ms"]
        assert model["spread"] >= 0
    before, after = (
        sum(entry["nodes"] for entry in model["operators"].values()) for model in report["models"]
    )
    assert before == count_ops(BERT.model).total() > after
    fusions = report["fusions"]
    assert fusions
    assert sum(fusion["before"]["nodes"] for fusion in fusions.values()) <= before
    for kind, fusion in fusions.items():
        assert kind in shown
        assert fusion["before"]["nodes"] > fusion["after"]["nodes"] >= fusion["count"] > 0


def test_a_fusion_is_set_against_exactly_the_nodes_that_it_replaced(bench, tmp_path):
    graph = """g (float[4,64] x) => (float[4,64] y)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        r = Sin(x)
        d = Div(r, root)
        e = Erf(d)
        s = Add(e, one)
        m = Mul(r, s)
        g = Mul(m, half)
        y = Cos(g)
    }"""
    _, report = bench(save(tmp_path / "gelu.onnx", graph))

    (fusion,) = report["fusions"].values()
    assert (fusion["count"], fusion["before"]["nodes"], fusion["after"]["nodes"]) == (1, 5, 1)


def test_peak_memory_counts_the_results_that_are_alive_at_once(bench, tmp_path):
    head = "g (float[n] x) => (float[n] y) { a = Sin(x) b = Cos(a) "
    chain = save(tmp_path / "chain.onnx", head + "c = Tan(b) y = Sinh(c) }")
    fork = save(tmp_path / "fork.onnx", head + "y = Mod<fmod = 1>(a, b) }")

    _, report = bench(chain, fork, "--dim", "n=10000")

    assert report["sizes"] == "n=10000"
    assert [model["peak_bytes"] for model in report["models"]] == [80_000, 120_000]
    assert report["fusions"] == {}


def test_a_model_can_be_timed_alone_with_every_kind_of_report(bench, tmp_path):
    model = save(tmp_path / "<b>|.onnx", "g (float[3] x) => (float[3] y) { y = Sin(x) }")
    pages = [tmp_path / "bench.md", tmp_path / "bench.html"]

    _, report = bench(model, "--no-optimize", "--report", pages[0], "--report", pages[1])

    assert [list(timed["operators"]) for timed in report["models"]] == [["Sin"]]
    for page in pages:
        assert "Sin" in page.read_text()
        assert "<b>|" not in page.read_text()


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("g (float[3] x) => (float[3] y) { y = custom.Mystery(x) }", "Mystery"),
        ("g (float[3] z) => (float[3] y) { y = Sin(z) }", "no input 'x'"),
    ],
)
def test_an_error_names_the_model_at_fault(cli, tmp_path, graph, cause):
    good = save(tmp_path / "good.onnx", "g (float[3] x) => (float[3] y) { y = Sin(x) }")

    error = cli("bench", good, save(tmp_path / "bad.onnx", graph), status=2).stderr

    assert "bad.onnx" in error
    assert cause in error


def test_the_nodes_inside_an_if_are_timed(cli, tmp_path):
    graph = """<ir_version: 8, opset_import: ["": 17]> g (float[64] x) => (float[64] y) <bool c = {1}> {
        y = If(c) <then_branch = t () => (float[64] u) { s = Sin(x)  u = Sin(s) },
                   else_branch = e () => (float[64] v) { v = Cos(x) }> }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "model.onnx")
    report = tmp_path / "report.json"
    cli("bench", tmp_path / "model.onnx", "--no-optimize", "--runs", 1, "--report", report)
    operators = json.loads(report.read_text())["models"][0]["operators"]
    assert {op: time["nodes"] for op, time in operators.items()} == {"If": 1, "Sin": 2}


def test_an_image_gets_an_ordinary_size(cli, tmp_path):
    graph = """<ir_version: 8, opset_import: ["": 17]> g (float[N, 1, H, W] x) => (float[N, 1, H, W] y)
        <float[1, 1, 1, 1] w = {2}> { y = Conv(x, w) }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "model.onnx")
    assert "N=1, H=224, W=224" in cli("bench", tmp_path / "model.onnx", "--runs", 1).stdout
