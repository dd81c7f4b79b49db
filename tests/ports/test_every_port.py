import json
import shutil
from pathlib import Path

import numpy as np
import pip
import pytest
from oracle import CORPUS, check_replaces, check_rewrite

CASE = CORPUS["gpt2_past"]
EXTERNAL = CORPUS["vit_external_data"]


def test_it_has_kernels_for_the_processor(port, onnx_opt):
    assert ("NEON" in onnx_opt("--version")) == (port.name == "linux-aarch64")


@pytest.mark.parametrize("name", CORPUS)
def test_the_corpus_is_optimized_and_verified(onnx_opt, output, name):
    onnx_opt(CORPUS[name].model, output, "--require=verified")
    check_rewrite(CORPUS[name], output)


@pytest.mark.parametrize("case", [CASE, EXTERNAL], ids=["one file", "external data"])
def test_a_mapped_input_is_replaced_in_place(onnx_opt, output, case):
    for file in case.folder.glob("model.onnx*"):
        shutil.copy(file, output.parent)
    onnx_opt(output, output, "--require=verified")
    check_replaces(case, output)
    assert output.read_bytes() != case.model.read_bytes()
    assert all(file.name.startswith("model.onnx") for file in output.parent.iterdir())


def test_paths_may_hold_any_letter(onnx_opt, tmp_path):
    source, output = tmp_path / "модели 模型", tmp_path / "größe 🙂/résultat.onnx"
    shutil.copytree(EXTERNAL.folder, source)
    output.parent.mkdir()
    feeds, report = source / "feeds_0.npz", tmp_path / "報告.json"
    printed = onnx_opt(
        source / "model.onnx", output, "--external-data", "--inputs", feeds, "--report", report
    )
    assert "résultat.onnx" in printed
    assert "模型" in json.loads(report.read_text())["input"]
    check_replaces(EXTERNAL, output)


def test_a_folder_of_models_keeps_its_layout(onnx_opt, tmp_path):
    (tmp_path / "in/decoder").mkdir(parents=True)
    shutil.copy(CASE.model, tmp_path / "in/decoder")
    (tmp_path / "in/config.json").write_bytes(b"{\n}\r\n")
    onnx_opt(tmp_path / "in", tmp_path / "new/out")
    assert (tmp_path / "new/out/config.json").read_bytes() == b"{\n}\r\n"
    check_rewrite(CASE, tmp_path / "new/out/decoder/model.onnx")


def test_archives_of_tensors_are_read_and_written(onnx_opt, tmp_path):
    np.savez_compressed(tmp_path / "in.npz", **CASE.feeds()[0])
    onnx_opt("run", CASE.model, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert all(np.isfinite(array).all() for array in np.load(tmp_path / "out.npz").values())


def test_a_failure_names_its_cause_and_leaves_nothing(onnx_opt, output):
    assert "No such file" in onnx_opt(output.with_name("absent.onnx"), output, status=2)
    assert "Create the folder" in onnx_opt(CASE.model, output / "below/model.onnx", status=2)
    onnx_opt(CASE.model, output, "--require=Softsign=1", status=1)
    assert list(output.parent.iterdir()) == []


def test_the_wheel_installs_in_the_systems_own_python(port, output, tmp_path):
    python, prefix = port.in_python_folder(port.python), tmp_path / "prefix"
    install = ["install", "--no-index", "--no-compile", "--prefix", port.path(prefix)]
    port.run(python, port.path(Path(pip.__file__).parent), *install, port.path(port.wheel))
    (program,) = prefix.glob(f"**/onnx_opt/bin/{port.program_name}")
    port.run(program, port.path(CASE.model), port.path(output), "--require=verified")
    check_rewrite(CASE, output)
