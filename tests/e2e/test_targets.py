"""--target with providers and releases, the oldest release of an output, and --tune."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from oracle import CORPUS, ROOT, count_ops, mismatch, open_session

LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
RUNTIME = ["--runtime", "onnxruntime", "--runtime-library", LIBRARY, "--threads", 1]
BERT = CORPUS["distilbert"]


def save(folder, graph, opset=17, ir_version=8):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}]> g '
    onnx.save(onnx.parser.parse_model(header + graph), folder / "in.onnx")
    return folder / "in.onnx"


@pytest.mark.parametrize(
    "name",
    [
        "bert_eager_torchscript",
        "bert_sdpa_dynamo",
        "bert_fp16",
        "clip_text",
        "gpt2_past",
        "llama_gqa_past_dynamo",
        "t5_encoder",
        "unet_2d_condition",
    ],
)
def test_default_outputs_are_right_in_an_old_release(optimize, old_runtime, name):
    case = CORPUS[name]
    result = optimize(case.model, "--no-verify")
    assert result.report["oldest_release"] in ("1.17", "1.18")

    reference = open_session(case.model)
    for feed, outputs in zip(
        case.feeds(), old_runtime.run(result.model, case.feeds()), strict=True
    ):
        for want, got in zip(reference.run(None, feed), outputs, strict=True):
            assert mismatch(want, got, case.facts.get("tolerance")) is None


@pytest.mark.parametrize(
    ("node", "opset", "ir_version", "release", "cause"),
    [
        ("Not", 17, 8, "1.17", ""),
        ("Not", 22, 10, "1.21", ", because of opset 22"),
        ("Not", 17, 10, "1.18", ", because of IR version 10"),
        ("Trilu", 17, 8, "1.19", ", because of Trilu of booleans"),
    ],
)
def test_the_oldest_release_is_named(optimize, tmp_path, node, opset, ir_version, release, cause):
    graph = f"(bool[2,2] x) => (bool[2,2] y) {{ y = {node}(x) }}"
    result = optimize(save(tmp_path, graph, opset, ir_version))

    assert result.report["oldest_release"] == release
    assert f"ONNX Runtime {release} and later{cause}\n" in result.stdout


def test_a_named_release_is_reported_and_used(optimize):
    case = CORPUS["t5_encoder"]
    report = optimize(case.model, "--target", "onnxruntime-cpu:1.22", "--no-verify").report
    assert report["target"] == "onnxruntime-cpu:1.22"
    assert report["attention"]["unfused"] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "onnxruntime-cdua:1.22"], "'onnxruntime-cuda'"),
        (["--target", "onnxruntime:new"], "Write one as 1.22"),
        (["--target", "onnxruntime:1.9"], "older than 1.17"),
        (["--target", "onnx:1.22"], "has no releases"),
        (["--avoid", "sum-before-nrom"], "'sum-before-norm'"),
        (["--prefer", "packed-rows", "--avoid", "packed-rows"], "both"),
        (["--tune"], "--runtime"),
    ],
)
def test_bad_options_are_explained(cli, tmp_path, flags, message):
    assert message in cli(BERT.model, "-o", tmp_path / "out.onnx", *flags, status=2).stderr


def test_blocks_left_alone_on_purpose_are_no_failure(optimize):
    summary = optimize(BERT.model, "--target", "onnx", "--no-verify").stdout
    assert "left for the engine to fuse" in summary
    assert "0 of" not in summary


def test_a_preference_can_be_reversed(optimize):
    model = CORPUS["vae_decoder"].model
    assert count_ops(optimize(model, "--no-verify").model)["BatchNormalization"] > 0
    output = optimize(model, "--no-verify", "--avoid", "batch-norm-for-affine").model
    assert count_ops(output)["BatchNormalization"] == 0


def test_every_preference_is_documented():
    table = (ROOT / "src/target/profiles.cpp").read_text().split("kPreferences[] = {")[1]
    names = re.findall(r'\{"([a-z0-9-]+)"', table.split("\n};")[0])
    page = (ROOT / "docs/targets.md").read_text()
    assert names
    assert [name for name in names if f"| `{name}` |" not in page] == []


def test_the_flags_that_tuning_reports_repeat_its_choice(optimize, tmp_path):
    original = save(
        tmp_path,
        """(float[n,64] x) => (float[n,64] y) { s = Sigmoid(x)  y = Mul(x, s) }""",
    )
    np.savez(tmp_path / "feeds.npz", x=np.ones((300, 64), np.float32))
    tuned = optimize(original, *RUNTIME, "--tune", "--inputs", tmp_path / "feeds.npz")
    tuning = tuned.report["tuning"]

    assert tuning["sizes"] == "n=300"
    (row,) = tuning["alternatives"]
    assert row["flags"] == "--skip silu"
    assert row["chosen"] == (not row["within_noise"] and row["seconds"] < row["best_seconds"])
    assert tuning["flags"] == ("--skip silu" if row["chosen"] else "")
    assert "--skip silu: " in tuned.stdout
    repeated = optimize(original, *tuning["flags"].split())
    assert repeated.model.read_bytes() == tuned.model.read_bytes()

    required = optimize(original, *RUNTIME, "--tune", "--require", "QuickGelu=1")
    assert required.report["tuning"]["alternatives"] == []


def test_tuning_leaves_a_rewrite_that_the_runtime_refuses_to_be_rolled_back(optimize, tmp_path):
    original = save(tmp_path, "(float[n,4] x) => (float[n,4] y) { y = Tanh(x) }")
    (tmp_path / "my.rules").write_text("""
        <domain: "rules", opset_import: ["": 17]> wide_from (x) => (y) { y = Tanh(x) }
        <domain: "rules", opset_import: ["": 17]> wide_to (x) => (y) {
            d = Cast<to=11>(x)  s = Tan(d)  y = Cast<to=1>(s) }""")
    result = optimize(original, *RUNTIME, "--tune", "--rules", tmp_path / "my.rules")
    assert "not tuned" in result.stderr
    assert [entry["rule"] for entry in result.report["rolled_back"]] == ["wide"]


@pytest.mark.parametrize("closed", [(), (2,), (0, 1), (0, 1, 2)])
def test_a_folder_is_tuned_whichever_streams_are_closed(cli, tmp_path, closed):
    export = tmp_path / "export"
    export.mkdir()
    save(export, "(float[n,64] x) => (float[n,64] y) { s = Sigmoid(x)  y = Mul(x, s) }")
    (export / "config.json").write_text("{}")
    flags = [*RUNTIME, "--tune", "--report", tmp_path / "report.md"]
    flags += ["--quiet"] * (1 in closed)
    done = cli(export, tmp_path / "fast", *flags, preexec_fn=lambda: list(map(os.close, closed)))

    assert (tmp_path / "fast/config.json").read_text() == "{}"
    assert "Tuned in.onnx at n=" in (tmp_path / "report.md").read_text()
    assert ("Tuned in.onnx at n=" in done.stdout) == (1 not in closed)
