"""--runtime: finding ONNX Runtime, running in it, and surviving it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from oracle import CORPUS, ROOT, load_graph

LIBRARY = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
RUNTIME = ["--runtime", "onnxruntime", "--runtime-library", LIBRARY, "--threads", 1]
IDENTITY = {"name": "onnxruntime", "release": onnxruntime.__version__, "provider": "cpu"}
GELU = """(float[B, 8] x) => (float[B, 8] y) <float r = {1.4142135}, float one = {1}, float h = {0.5}>
    { i = Identity(x) d = Div(i, r) e = Erf(d) s = Add(e, one) m = Mul(i, s) y = Mul(m, h) }"""
TWICE = """(float[4] x) => (float[4] y) { i = Identity(x) t = custom.Twice(i) y = Neg(t) }"""


@pytest.fixture
def save(tmp_path):
    def write(graph, name="model.onnx", imports=""):
        header = f'<ir_version: 8, opset_import: ["": 17 {imports}]> g '
        onnx.save(onnx.parser.parse_model(header + graph), tmp_path / name)
        return tmp_path / name

    return write


def built_library(name, folder):
    source = Path(__file__).parent / f"runtime_libraries/{name}.cpp"
    compiler = Path(sys.executable).with_name("g++")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-ldl", "-o", folder / name], check=True)
    return folder / name


@pytest.fixture(scope="module")
def faulty_library(tmp_path_factory):
    return built_library("faulty_runtime", tmp_path_factory.mktemp("library"))


@pytest.fixture
def faulty(faulty_library, monkeypatch, tmp_path):
    """faulty(fault, word) gives the flags of a runtime that fails on models with that word."""

    def flags(fault, word):
        for name, value in {"REAL_RUNTIME": LIBRARY, "FAULT": fault, "FAULTY_WORD": word}.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(tmp_path)
        return [*RUNTIME, "--runtime-library", faulty_library]

    return flags


def run_outputs(cli, model, feeds, *flags):
    np.savez(model.with_name("feeds.npz"), **feeds)
    outputs = model.with_name("outputs.npz")
    cli("run", model, "--inputs", model.with_name("feeds.npz"), "-o", outputs, *flags)
    return {name: array.tolist() for name, array in np.load(outputs).items()}


def test_tensors_of_each_kind_go_in_and_come_out(cli, save):
    model = save("""(float16[N] h, string[2] s, bool b, int64[0, 3] e)
        => (float16[N] n, string[4] t, bool c, int64[0, 3] e)
        { n = Neg(h)  t = Concat<axis = 0>(s, s)  c = Not(b) }""")
    feeds = {"h": np.float16([1, 2]), "s": ["", "né"], "b": True, "e": np.zeros((0, 3), np.int64)}
    expected = {"n": [-1, -2], "t": ["", "né", "", "né"], "c": False, "e": []}
    assert run_outputs(cli, model, feeds, *RUNTIME) == expected


def test_containers_are_spread_as_the_executor_spreads_them(cli, save):
    model = save(
        """(float[2, 2] x) => (seq(float[1, 2]) s, seq(map(int64, float)) m) {
          s = SplitToSequence(x)  m = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 3]>(x) }""",
        imports=', "ai.onnx.ml": 3',
    )
    assert run_outputs(cli, model, {"x": np.float32([[1, 2], [3, 4]])}, *RUNTIME) == {
        "s": 2,
        "s[0]": [[1, 2]],
        "s[1]": [[3, 4]],
        "m": 2,
        "m.keys": [3, 7],
        "m.values": [[2, 1], [4, 3]],
    }


def test_an_optimization_names_the_runtime_and_ends_with_the_speed_up(optimize):
    result = optimize(CORPUS["distilbert"].model, *RUNTIME, "--require", "verified")
    assert result.report["verification"]["runtime"] == IDENTITY
    speed = result.report["speed_up"]
    assert speed["ratio"] == pytest.approx(speed["median_ms_before"] / speed["median_ms_after"])
    last = " ".join(result.stdout.split()).partition("Speed-up ")[2]
    assert last.startswith(f"{speed['ratio']:.2f}x")
    assert last.endswith(f"{onnxruntime.__version__} (cpu) at {speed['sizes']}, on 1 thread")


def test_bench_gives_the_runtimes_own_operators_and_memory(cli, save, tmp_path):
    model = save("""(float[1000, 2000] x) => (float[1000, 2000] y) <int64 trips = {3}> {
        y = Loop<body = step (int64 i, bool go, float[1000, 2000] s) => (bool on, float[1000, 2000] r)
          { on = Identity(go)  r = Sin(s) }>(trips, , x) }""")
    proto = onnx.load(model)
    proto.graph.node[0].name = 'a "quoted" name'
    onnx.save(proto, model)
    report_file = tmp_path / "report.json"
    printed = cli("bench", model, *RUNTIME, "--runs", 2, "--report", report_file).stdout
    report = json.loads(report_file.read_text())
    assert report["runtime"] == IDENTITY
    assert "Speed-up of B" in printed
    for timing in report["models"]:
        assert timing["runs"] == 2
        assert timing["operators"]["Sin"]["nodes"] == timing["operators"]["Loop"]["nodes"] == 1
        assert timing["operators"]["Sin"]["ms"] > 0
        assert timing["peak_bytes"] >= 2 * 8_000_000


def test_custom_operators_are_checked_whole(cli, optimize, save, tmp_path):
    model = save(TWICE, imports=', "custom": 1')
    assert "--runtime-op-library" in cli("run", model, *RUNTIME, status=2).stderr
    flags = [*RUNTIME, "--runtime-op-library", built_library("custom_operator", tmp_path)]
    assert run_outputs(cli, model, {"x": np.float32([1, 2, 3, 4])}, *flags)["y"] == [-2, -4, -6, -8]
    output = optimize(model, *flags, "--require", "verified").model
    cli("diff", model, output, *flags)
    other = save(TWICE.replace("Neg", "Abs"), "other.onnx", ', "custom": 1')
    cli("diff", model, other, *flags, status=1)


@pytest.mark.parametrize("fault", ["crash", "crash-on-load"])
def test_a_crash_is_an_error_with_its_cause(cli, save, faulty, fault):
    message = cli("run", save(GELU), *faulty(fault, "Erf"), status=2).stderr
    assert "the runtime crashes (Aborted: the last words)" in message


def test_nothing_outlives_a_program_that_is_killed(program, save, faulty, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [program, "run", save(GELU), *map(str, faulty("hang", "Erf"))]
    process = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, cwd=tmp_path)
    # The runtime that hangs leaves this mark.
    while not (tmp_path / "hanging").exists():
        assert process.poll() is None
        time.sleep(0.01)
    assert any(scratch.iterdir())
    process.send_signal(signal.SIGKILL)
    process.wait()
    for _ in range(3000):
        if not any(scratch.iterdir()):
            break
        time.sleep(0.01)
    assert not any(scratch.iterdir())


@pytest.mark.parametrize("source", ["PATH", "VIRTUAL_ENV", "LD_LIBRARY_PATH"])
def test_the_library_is_found(cli, save, tmp_path, source):
    (tmp_path / "libonnxruntime.so.1").symlink_to(LIBRARY)
    # A package in the working folder is none of the environment's.
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime/__init__.py").touch()
    folder = {"PATH": Path(sys.prefix, "bin"), "VIRTUAL_ENV": sys.prefix}.get(source, tmp_path)
    variables = {"PATH": "/absent", source: str(folder)}
    cli("run", save(GELU), "--runtime", "onnxruntime", env=variables, cwd=tmp_path)


def test_python_uses_the_runtime_of_its_own_environment(program, save):
    script = f"""if True:
        import onnx_opt
        model = {str(save(GELU))!r}
        print(onnx_opt.bench(model, runs=1, runtime="onnxruntime")["runtime"])
        print(onnx_opt.diff(model, model, runtime="onnxruntime")["verification"]["runtime"])"""
    variables = {"PATH": "/absent", "PYTHONPATH": str(ROOT / "python"), "ONNX_OPT": str(program)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert printed.splitlines() == [str(IDENTITY)] * 2


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--runtime", "onnxruntime"], "pip install onnxruntime"),
        (["--runtime", "tvm"], "no runtime 'tvm'"),
        (["--runtime", "onnxruntime:gpu"], "cpu, cuda"),
        (["--runtime", "onnxruntime:1.20"], "--runtime-library"),
        (["--runtime-library", LIBRARY], "need --runtime"),
        ([*RUNTIME, "--runtime", "onnxruntime:cuda"], "Install onnxruntime-gpu"),
        ([*RUNTIME, "--runtime-library", "absent.so"], "absent.so does not exist"),
        ([*RUNTIME, "--runtime-library", __file__], "invalid ELF header"),
        ([*RUNTIME, "--runtime-library", next(LIBRARY.parent.glob("*_shared.so"))], "it is not"),
        ([*RUNTIME, "--runtime-op-library", __file__], "test_runtime.py"),
    ],
)
def test_what_is_missing_is_named_and_nothing_runs_instead(cli, save, tmp_path, flags, advice):
    output = tmp_path / "out.onnx"
    assert advice in cli(save(GELU), output, *flags, env={"PATH": "/absent"}, status=2).stderr
    assert not output.exists()


def test_a_wheel_without_the_library_is_not_passed_over(cli, save, tmp_path):
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime/__init__.py").touch()
    variables = {"PATH": f"{sys.prefix}/bin", "PYTHONPATH": str(tmp_path)}
    result = cli("run", save(GELU), "--runtime", "onnxruntime", env=variables, status=2)
    assert "wheels ship from 1.19" in result.stderr


@pytest.mark.parametrize("fault", ["crash", "crash-on-load", "hang"])
def test_a_rewrite_that_the_runtime_cannot_take_is_rolled_back(optimize, save, faulty, fault):
    result = optimize(save(GELU), *faulty(fault, "com.microsoft"))
    (rolled_back,) = result.report["rolled_back"]
    assert "gelu" in rolled_back["rule"]
    assert "the runtime crashes" in rolled_back["problem"]
    assert Path("hanging").exists() == (fault == "hang")
    assert result.report["verification"]["status"] == "passed"
    operators = {node.op_type for node in load_graph(result.model).graph.node}
    assert operators & {"Erf", "Identity"} == {"Erf"}


def test_a_form_that_an_old_release_gets_wrong_is_caught(optimize, save, old_runtime):
    """Before 1.22, MultiHeadAttention misreads a bias that the heads share, past the first row."""
    model = save("""(float[3, 2, 5, 4] q, float[3, 2, 4, 5] k, float[3, 2, 5, 4] v, float[3, 1, 5, 5] b)
        => (float[3, 5, 8] y) <int64[3] merged = {3, 5, 8}> {
          s = MatMul(q, k)  t = Add(s, b)  p = Softmax(t)  c = MatMul(p, v)
          r = Transpose<perm = [0, 2, 1, 3]>(c)  y = Reshape(r, merged) }""")
    old = [*RUNTIME, "--runtime-library", old_runtime.library]
    too_new = ["--target", "onnxruntime:1.22"]
    for flags in ([*too_new], [*too_new, *RUNTIME], old):
        assert optimize(model, *flags, "--require", "attention").report["rolled_back"] == []

    result = optimize(model, *too_new, *old)
    (rolled_back,) = result.report["rolled_back"]
    assert rolled_back["rule"] == "attention"
    assert "attention" in result.stderr
    assert "onnxruntime 1.20.1 (cpu)" in result.stdout
    assert result.report["verification"]["runtime"] == IDENTITY | {"release": "1.20.1"}

    numbers = np.random.default_rng(0)
    feeds = {
        port.name: numbers.standard_normal(
            [d.dim_value for d in port.type.tensor_type.shape.dim], np.float32
        )
        for port in load_graph(model).graph.input
    }
    np.testing.assert_allclose(
        *(old_runtime.run(m, [feeds]) for m in (result.model, model)), atol=1e-5
    )


def test_an_input_that_fails_in_the_runtime_is_said_to(optimize, save, faulty):
    result = optimize(save(GELU), *faulty("crash", "Erf"), "-q")
    assert result.report["rolled_back"] == []
    assert result.report["verification"]["status"] == "partial"
    assert "crashes" in result.stderr
    assert result.report["speed_up"] is None
