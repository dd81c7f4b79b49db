"""The reports of optimize and diff, the HTML ones in a real browser."""

import json
import os
import pty
import re
import shutil
import subprocess

import onnx
import onnx.parser
import pytest
from oracle import CORPUS, ROOT, TRAPS

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
HOSTILE = "</td></script><img src=x onerror=\"document.title='run'\">|`\n\x1b[2J"


def rendered(page, script=""):
    """The page's DOM after its own scripts and then `script` have run."""
    page.write_text(page.read_text().replace("</body>", f"<script>{script}</script></body>"))
    profile = f"--user-data-dir={page.parent / 'profile'}"
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = [CHROMIUM, *flags, profile, "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def keys_of(value):
    if isinstance(value, list):
        return set().union(*map(keys_of, value))
    if not isinstance(value, dict):
        return set()
    counts = ("operators_before", "operators_after", "fused")  # their keys are data
    return set(value).union(*(keys_of(item) for key, item in value.items() if key not in counts))


@pytest.fixture
def hostile_model(tmp_path):
    """Every inner name holds markup, control characters and a byte that is not UTF-8."""
    model = onnx.load(TRAPS["attention_softmax_axis"].model)
    inner = {name for node in model.graph.node for name in node.output}
    inner -= {output.name for output in model.graph.output}
    for index, node in enumerate(model.graph.node):
        node.name = f"{HOSTILE}{index}"
        for names in node.input, node.output:
            names[:] = [HOSTILE + name if name in inner else name for name in names]
    path = tmp_path / "hostile.onnx"
    path.write_bytes(model.SerializeToString().replace(b"[2J", b"[\xffJ"))
    return path


def test_every_json_key_is_documented(cli, optimize, tmp_path):
    model = TRAPS["attention_softmax_axis"].model
    reports = [
        optimize(m, "--require", "verified").report for m in (model, CORPUS["distilbert"].model)
    ]
    pair = CORPUS["bert_eager_dynamo"].model, CORPUS["bert_sdpa_dynamo"].model
    cli("diff", *pair, "--report", tmp_path / "diff.json", status=1)
    reports.append(json.loads((tmp_path / "diff.json").read_text()))

    documented = set(re.findall(r"`([a-z_]+)`", (ROOT / "docs/reports.md").read_text()))
    assert keys_of(reports) - documented == set()


def test_an_unfused_softmax_is_counted_and_explained(optimize):
    result = optimize(TRAPS["attention_softmax_axis"].model, "--explain")

    (miss,) = (miss for miss in result.report["missed"] if miss["rule"] == "attention")
    assert "0 of 1 block fused, 1 left" in result.stdout
    assert miss["reason"] in result.stdout
    assert miss["node"] in result.stdout


@pytest.mark.parametrize(
    "flags", [("--skip", "attention"), ("--only", "structure"), ("--target", "onnx")]
)
def test_attention_that_the_options_leave_unfused_is_counted(optimize, flags):
    model = CORPUS["bert_eager_torchscript"].model
    result = optimize(model, *flags, "--explain", "--require", "attention", status=1)

    assert result.report["attention"] == {"fused": 0, "unfused": 2}
    assert "attention, 2 times" in result.stdout
    assert not result.model.exists()


def test_hostile_names_stay_text(cli, optimize, hostile_model, tmp_path):
    result = optimize(hostile_model, "--explain", "--report", tmp_path / "report.md")
    table = cli("diff", hostile_model, result.model).stdout

    assert "\\xff" in result.report["missed"][0]["node"]
    markdown = (tmp_path / "report.md").read_text()
    assert "onerror" in markdown
    assert not re.search(r"(?<!\\)(<img|`)", markdown)
    assert "\x1b" not in result.stdout + table + markdown


@needs_browser
def test_hostile_names_stay_text_in_the_browser(optimize, hostile_model, tmp_path):
    optimize(hostile_model, "--report", tmp_path / "report.html")

    dom = rendered(tmp_path / "report.html")
    assert "&lt;img src=x" in dom
    assert "<img" not in dom
    assert "<title>run" not in dom


@needs_browser
def test_the_html_report_is_self_contained_and_filters(optimize, tmp_path):
    page = tmp_path / "report.html"
    kinds = optimize(CORPUS["gpt2_past"].model, "--report", page).report["fused"]
    assert not re.search(r"(src|href)=|url\(|@import", page.read_text())

    dom = rendered(page, "words.value = 'TANH h.1'; words.dispatchEvent(new Event('input'))")
    assert dom.index("Optimized and verified") < dom.index("<h2>")
    assert dom.count('class="fusion"') == len(kinds)
    assert dom.count("kernel time") == dom.count(" · error ") == len(kinds)
    assert "<circle" in dom
    assert re.search(r'id="shown"[^>]*>1 of \d+<', dom)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(program, tmp_path, no_color, coloured):
    reader, terminal = pty.openpty()
    command = [program, TRAPS["metadata_kept"].model, tmp_path / "out.onnx"]
    subprocess.run(command, stdout=terminal, check=True, env={"NO_COLOR": no_color})
    output = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)

    assert (b"\x1b[" in output) == coloured


def test_a_normalization_that_stays_spelled_out_is_not_counted_as_fused(optimize, tmp_path):
    source = """<ir_version: 8, opset_import: ["": 17]> g (float[B,8] x) => (float[B,8] y)
        <float e = {0.01}> { q = Mul(x, x)  m = ReduceMean<axes=[-1]>(q)  w = Add(m, e)
        r = Sqrt(w)  i = Reciprocal(r)  y = Mul(x, i) }"""
    onnx.save(onnx.parser.parse_model(source), tmp_path / "norm.onnx")
    result = optimize(tmp_path / "norm.onnx")

    assert (result.report["fused"], result.report["respelled"]) == ({}, {"rms-norm": 1})
    assert "Respelled  1 rms-norm" in result.stdout
