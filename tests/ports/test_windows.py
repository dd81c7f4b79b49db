import shutil
from pathlib import Path

import onnx
import pip
import pytest
from oracle import CORPUS, check_replaces, check_rewrite

PORT = "windows-x86_64"
CASE = CORPUS["gpt2_past"]
EXTERNAL = CORPUS["vit_external_data"]


@pytest.fixture(scope="module")
def installed(port, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    install = ["install", "--no-index", "--prefix", port.path(prefix), port.path(port.wheel)]
    port.run(port.in_python_folder(port.python), port.path(Path(pip.__file__).parent), *install)
    return prefix


def test_the_command_waits_and_passes_the_status_on(port, installed, output):
    found = {"PYTHONPATH": port.path(installed / "Lib/site-packages")}
    command = [installed / "Scripts/onnx-opt.exe", port.path(CASE.model), port.path(output)]
    port.run(*command, "--require=Softsign=1", env=found, status=1)
    # It finds onnxruntime.dll in the Python that it is installed in.
    assert "Speed-up" in port.run(*command, "--runtime=onnxruntime", env=found)
    check_rewrite(CASE, output)


def test_the_python_package_works_and_leaves_no_temporary_file(port, installed, output, tmp_path):
    found = {"PYTHONPATH": port.path(installed / "Lib/site-packages")}
    # Wine gives TMP a value of its own when it starts a program.
    script = """if True:
        import onnx_opt, os, sys
        os.environ["TMP"] = sys.argv.pop()
        print(onnx_opt.optimize(*sys.argv[1:], runtime="onnxruntime").report["verification"])"""
    (tmp_path / "тест").mkdir()
    paths = map(port.path, [CASE.model, output, tmp_path / "тест"])
    assert "passed" in port.run(port.in_python_folder(port.python), "-c", script, *paths, env=found)
    check_rewrite(CASE, output)
    assert list((tmp_path / "тест").iterdir()) == []


def test_a_named_runtime_library_checks_the_output(port, onnx_opt, output):
    library = port.in_python_folder("Lib/site-packages/onnxruntime/capi/onnxruntime.dll")
    flags = ["--require=verified", "--runtime=onnxruntime", "--runtime-library", library]
    assert "Speed-up" in onnx_opt(CASE.model, output, *flags)


def test_relative_paths_take_backslashes(onnx_opt, output, tmp_path):
    shutil.copytree(EXTERNAL.folder, tmp_path / "in")
    onnx_opt(r"in\model.onnx", r".\output\model.onnx", "--external-data", cwd=tmp_path)
    check_replaces(EXTERNAL, output)


def test_the_null_device_is_written_and_not_replaced(onnx_opt, tmp_path):
    assert "verified" in onnx_opt(CASE.model, "NUL", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("location", [r"..\data", r"\data", "Z:data", r"Z:\data"])
def test_data_outside_the_models_folder_is_refused(onnx_opt, output, tmp_path, location):
    model = onnx.load(EXTERNAL.model, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = location
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in onnx_opt(tmp_path / "model.onnx", output, status=2)
