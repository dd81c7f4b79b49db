"""The tarball and the wheel in dist/, away from the checkout. Run by `make test-packages`."""

import os
import platform
import re
import subprocess
import tarfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import onnxruntime
import pytest
from oracle import CORPUS, ROOT, check_rewrite, count_ops

CASE = CORPUS["gpt2_past"]
RUNTIME_LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
TARBALL = f"onnx-opt-*-linux-{platform.machine()}.tar.gz"
WHEEL = f"onnx_opt-*linux*_{platform.machine()}.whl"
BARE_ENVIRONMENT = {"PATH": os.defpath}


def run(*command, env=BARE_ENVIRONMENT, status=0):
    result = subprocess.run(command, env=env, cwd="/", capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def only_file(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def check_program(program, tmp_path):
    """Reading, converting, verifying and an error all pass through the bundled libraries."""
    output = tmp_path / "output/model.onnx"
    output.parent.mkdir()
    feeds = CASE.folder / "feeds_1.npz"
    run(program, CASE.model, output, "--require=verified", "--opset=18", "--inputs", feeds)
    check_rewrite(CASE, output)
    assert "opset" in run(program, CASE.model, tmp_path / "old.onnx", "--opset=7", status=2)
    in_runtime = ["--runtime=onnxruntime", "--runtime-library", RUNTIME_LIBRARY]
    assert "Speed-up" in run(program, CASE.model, output, "--require=verified", *in_runtime)
    assert "lacks it" in run(
        program, "run", output, *in_runtime, "--runtime=onnxruntime:cuda", status=2
    )


def check_libraries(program, home):
    """Each library is the package's own or the system's, and none is the build environment's."""
    listing = run("ldd", program)
    assert "not found" not in listing
    libraries = [Path(path).resolve() for path in re.findall(r"=> (.+) \(0x", listing)]
    outside = [path for path in libraries if not path.is_relative_to(home.resolve())]
    for path in outside:
        assert re.match(r"/(usr/)?lib", str(path)), path
        assert re.match(r"(ld-|lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+)[.-])", path.name), path


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked here")
    with tarfile.open(only_file(TARBALL)) as archive:
        archive.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return top


@pytest.fixture(scope="module")
def clean_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, with_pip=True)
    run(folder / "bin/pip", "install", "--no-index", only_file(WHEEL))
    return folder


def test_the_tarball_works_wherever_it_is_unpacked(tree, tmp_path):
    check_libraries(tree / "bin/onnx-opt", tree)
    check_libraries(tree / "lib/libonnx_opt.so", tree)
    check_program(tree / "bin/onnx-opt", tmp_path)


def test_the_tarball_needs_no_glibc_newer_than_2_28(tree):
    files = [tree / "bin/onnx-opt", *tree.glob("lib/**/*.so*")]
    versions = {
        int(n) for file in files for n in re.findall(rb"\0GLIBC_2\.(\d+)", file.read_bytes())
    }
    assert max(versions) <= 28


def test_the_example_adds_its_rule_through_the_cmake_package(tree, tmp_path):
    build, source, output = tmp_path / "build", tmp_path / "in.onnx", tmp_path / "out.onnx"
    configure = ["cmake", "-GNinja", "-S", ROOT / "examples/custom-rule", "-B", build]
    run(*configure, f"-DCMAKE_PREFIX_PATH={tree}", env=os.environ)
    run("cmake", "--build", build, env=os.environ)
    graph = """<ir_version: 8, opset_import: ["": 17]>
        g (float[n,4] x) => (float[n,4] y) <float one = {1}> {
            size = Abs(x)
            divisor = Add(one, size)
            y = Div(x, divisor)
        }"""
    onnx.save(onnx.parser.parse_model(graph), source)

    assert "softsign" in run(build / "custom-rule", source, output)
    assert count_ops(output) == {"Softsign": 1}


def test_each_installed_header_compiles_alone(tree):
    folder = tree / "include/onnx_opt"
    headers = sorted(folder.rglob("*.hpp"))
    assert folder / "shape/view.hpp" in headers
    compiler = [os.environ["CXX"], "-std=c++20", "-fsyntax-only", "-xc++-header", f"-I{folder}"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda header: run(*compiler, header, env=os.environ), headers))


def test_the_wheel_serves_every_python_from_glibc_2_28():
    assert re.fullmatch(r"onnx_opt-[\d.]+-py3-none-manylinux_2_28_.*", only_file(WHEEL).name)


def test_the_wheel_provides_the_command(clean_venv, tmp_path):
    (program,) = clean_venv.glob("lib/*/site-packages/onnx_opt/bin/onnx-opt")
    check_libraries(program, clean_venv)
    check_program(clean_venv / "bin/onnx-opt", tmp_path)


def test_both_bring_the_manual_page_and_the_completions(tree, clean_venv):
    for share in (tree / "share", clean_venv / "share"):
        assert "precision" in (share / "man/man1/onnx-opt.1").read_text()
        assert "--precision" in (share / "bash-completion/completions/onnx-opt").read_text()


def test_the_wheel_optimizes_files_without_any_other_package(clean_venv, tmp_path):
    script = "import onnx_opt, sys; print(onnx_opt.optimize(*sys.argv[1:]).report['verification'])"
    output = tmp_path / "model.onnx"

    assert "passed" in run(clean_venv / "bin/python", "-c", script, CASE.model, output)
    check_rewrite(CASE, output)
