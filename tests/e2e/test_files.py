"""External data in the forms that exporters write, and what survives a run that goes wrong."""

import os
import resource
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper
from oracle import check_results, load_graph

FEEDS = [{"x": np.ones((2, 64), np.float32), "c": np.array(flag)} for flag in (True, False)]


def weight(name, seed, columns=64):
    values = np.random.default_rng(seed).standard_normal((64, columns), np.float32)
    return numpy_helper.from_array(values, name)


def layered_model(columns=64):
    """Weights in an initializer, a Constant node and a subgraph."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[N, 64] x, bool c) => (float[N, M] y) {
          b = Constant <value = float {0}> ()
          s = MatMul(x, a)
          r = Relu(s)
          t = MatMul(r, b)
          y = If(c) <then_branch = p () => (float[N, M] u) { u = MatMul(t, d) },
                     else_branch = q () => (float[N, M] v) { v = Neg(t) }>
        }""")
    model.graph.initializer.append(weight("a", 0))
    model.graph.node[0].attribute[0].t.CopyFrom(weight("b", 1))
    model.graph.node[-1].attribute[0].g.initializer.append(weight("d", 2, columns))
    return model


def weights_of(model):
    graph = model.graph
    tensors = list(graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            tensors += [attribute.t] if attribute.HasField("t") else attribute.g.initializer
    return tensors


def save_external(folder, location="weights.bin", keys=("offset", "length"), columns=64):
    """`location` may hold {} for the tensor's name."""
    model = layered_model(columns)
    folder.mkdir(parents=True, exist_ok=True)
    for tensor in weights_of(model):
        entries = {"location": location.format(tensor.name), "length": len(tensor.raw_data)}
        path = folder / entries["location"].replace("\\", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            if "offset" in keys:
                file.write(b"odd")
            entries["offset"] = file.tell()
            file.write(tensor.raw_data)
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key in ("location", *keys):
            tensor.external_data.add(key=key, value=str(entries[key]))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "model.onnx"
    onnx.save(layered_model(), path)
    return path


@pytest.mark.parametrize(
    ("location", "keys"),
    [
        ("weights.bin", ("offset", "length")),
        ("weights.bin", ("offset",)),
        ("{}", ()),
        ("deep/er/{}.bin", ("length",)),
        ("./sub\\{}", ()),
    ],
)
def test_external_data_is_read_and_written(optimize, tmp_path, reference, location, keys):
    output = optimize(save_external(tmp_path, location, keys)).model
    assert set(contents(output.parent)) == {"model.onnx", "model.onnx.data"}
    for tensor in weights_of(load_graph(output)):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        assert int(entries["offset"]) % 4096 == 0
    onnx.checker.check_model(output, full_check=True)
    check_results(reference, output, FEEDS)


def test_external_data_only_on_request(optimize, reference):
    assert len(contents(optimize(reference).model.parent)) == 1
    output = optimize(reference, "--external-data").model
    assert output.stat().st_size < 2000
    check_results(reference, output, FEEDS)


def test_hugging_face_cache_is_read_and_spared(cli, tmp_path, reference):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    save_external(blobs, "model.onnx.data")
    snapshot.mkdir(parents=True)
    for index, path in enumerate(sorted(blobs.iterdir())):
        path.rename(blobs / f"hash{index}")
        (snapshot / path.name).symlink_to(f"../../blobs/hash{index}")
    before = contents(blobs)
    cli(snapshot / "model.onnx", "-o", snapshot / "model.onnx")
    assert contents(blobs) == before
    check_results(reference, snapshot / "model.onnx", FEEDS)


def test_a_model_saved_into_a_hugging_face_cache_finds_its_data(cli, tmp_path):
    model = save_external(tmp_path / "snapshots/main/onnx")
    (tmp_path / "blobs").mkdir()
    model.with_name("weights.bin").rename(tmp_path / "blobs/hash")
    model.with_name("weights.bin").symlink_to("../../../blobs/hash")
    cli("inspect", model)


def linked_outside(tmp_path, link):
    """A model in a folder that poses as a cache, where `link` leads to another folder."""
    model = save_external(tmp_path / "repository/snapshots/main", "sub/weights.bin")
    if link == "blobs":
        (model.parent / "sub").rename(tmp_path / "elsewhere")
        (tmp_path / "repository/blobs").symlink_to(tmp_path / "elsewhere")
        (model.parent / "sub").symlink_to("../../blobs")
    else:
        (model.parent / link).rename(model.parent.with_name("main2"))
        (model.parent / link).symlink_to(model.parent.with_name("main2"))
    return model


@pytest.mark.parametrize("link", ["sub/weights.bin", "sub", "blobs"])
def test_a_link_that_leaves_the_folder_is_refused(optimize, tmp_path, reference, link):
    model = linked_outside(tmp_path, link)
    refused = optimize(model, status=2)
    assert "outside the model's folder" in refused.stderr
    assert not contents(refused.model.parent)
    check_results(reference, optimize(model, "--follow-links").model, FEEDS)


@pytest.mark.parametrize("command", ["inspect", "run", "bench --runs=1", "diff {model}"])
def test_every_command_minds_links(cli, tmp_path, command):
    model = linked_outside(tmp_path, "sub")
    arguments = [*command.format(model=model).split(), model]
    assert "--follow-links" in cli(*arguments, status=2).stderr
    cli(*arguments, "--follow-links")


def test_a_link_within_the_folder_is_followed(cli, tmp_path):
    model = save_external(tmp_path / "real")
    model.with_name("weights.bin").rename(model.with_name("renamed.bin"))
    model.with_name("weights.bin").symlink_to("renamed.bin")
    (tmp_path / "alias").symlink_to("real")
    cli("inspect", tmp_path / "alias/model.onnx")


@pytest.mark.parametrize("name", ["a\\b.onnx", "a..b.onnx", "#a.onnx"])
def test_the_data_file_has_a_name_that_readers_take(cli, tmp_path, reference, name):
    cli(reference, tmp_path / name, "--external-data")
    cli("inspect", tmp_path / name)
    assert all(tensor.raw_data for tensor in weights_of(onnx.load(tmp_path / name)))


def test_runs_to_one_output_do_not_collide(program, tmp_path):
    model = save_external(tmp_path / "input", columns=40_000)
    output = tmp_path / "out.onnx"
    runs = [subprocess.Popen([program, model, output, "--no-verify", "-q"]) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    check_results(model, output, FEEDS)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_standard_output_gets_the_model_alone(program, optimize, tmp_path, reference, name):
    with (tmp_path / "piped").open("wb") as file:
        subprocess.run([program, reference, name], stdout=file, check=True)
    assert (tmp_path / "piped").read_bytes() == optimize(reference).model.read_bytes()


def test_the_model_may_not_share_a_file_with_the_warnings(cli, reference):
    assert "standard error" in cli(reference, "/dev/stderr", status=2).stderr


def test_writing_over_the_input_keeps_its_data_file(cli, tmp_path, reference):
    model = save_external(tmp_path, "model.onnx.data")
    data = (tmp_path / "model.onnx.data").read_bytes()
    warning = cli(model.name, "-o", model.name, "-q", cwd=tmp_path).stderr
    assert "no longer uses model.onnx.data" in warning
    once = contents(tmp_path)
    assert once["model.onnx.data"] == data
    check_results(reference, model, FEEDS)
    assert not cli(model, "-o", model, "-q").stderr
    assert contents(tmp_path) == once


def test_a_data_file_is_no_destination(cli, tmp_path):
    model = save_external(tmp_path)
    before = contents(tmp_path)
    cli(model, "-o", tmp_path / "weights.bin", status=2)
    assert contents(tmp_path) == before


def test_a_data_file_is_no_model(cli, tmp_path):
    save_external(tmp_path, "model.onnx.data")
    message = cli(tmp_path / "model.onnx.data", tmp_path / "out.onnx", status=2).stderr
    assert "Give the .onnx file beside it" in message


@pytest.mark.parametrize(
    "location", ["../outside.bin", "sub/../../outside.bin", "{tmp}/outside.bin"]
)
def test_a_location_outside_the_folder_is_refused(cli, tmp_path, location):
    model = save_external(tmp_path / "model", location.replace("{tmp}", str(tmp_path)))
    assert "outside the model's folder" in cli(model, tmp_path / "out.onnx", status=2).stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "No such file"),
        (lambda path: os.truncate(path, 20000), "too short"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
    ],
)
def test_a_damaged_data_file_is_named(cli, tmp_path, damage, cause):
    model = save_external(tmp_path)
    damage(tmp_path / "weights.bin")
    message = cli(model, tmp_path / "out.onnx", status=2).stderr
    assert "weights.bin" in message
    assert cause in message


def test_compact_tensors_stay_compact(optimize, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (int64[2] i) => (float[2] y) { k = Identity(i) j = Gather(small, k) y = Gather(thin, j) }
        """)
    small = helper.make_tensor("small", onnx.TensorProto.INT64, [50000], np.arange(50000) % 100)
    model.graph.initializer.append(small)
    values = numpy_helper.from_array(np.float32([1.5, 2.5]), "thin")
    indices = numpy_helper.from_array(np.int64([3, 99]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [100000]))
    onnx.save(model, tmp_path / "model.onnx")
    output = optimize(tmp_path / "model.onnx").model
    assert output.stat().st_size < 51000
    assert "Identity" not in {node.op_type for node in load_graph(output).graph.node}
    check_results(tmp_path / "model.onnx", output, [{"i": np.int64([3, 199])}])


def test_descriptions_are_kept_at_every_level(optimize, tmp_path):
    def described(model):
        graph = model.graph
        relu, branch = (next(n for n in graph.node if n.op_type == op) for op in ("Relu", "If"))
        tensor = next(tensor for tensor in graph.initializer if tensor.name == "a")
        value = next(value for value in graph.value_info if value.name == "r")
        return [model, graph, relu, branch.attribute[0].g, tensor, value, *graph.input]

    model = layered_model()
    model.graph.value_info.add(name="r")
    for index, part in enumerate(described(model)):
        part.doc_string = f"part {index}"
        part.metadata_props.add(key="index", value=str(index))
    onnx.save(model, tmp_path / "model.onnx")
    output = load_graph(optimize(tmp_path / "model.onnx", "--opset", 18).model)
    for index, part in enumerate(described(output)):
        assert (part.doc_string, part.metadata_props[0].value) == (f"part {index}", str(index))


@pytest.fixture(scope="module")
def slow_to_write(tmp_path_factory):
    return save_external(tmp_path_factory.mktemp("large"), columns=400_000)


def wait_until_writing(process, folder):
    """Returns when the process holds a file of some size open in `folder`."""
    while process.poll() is None:
        try:
            for link in Path(f"/proc/{process.pid}/fd").iterdir():
                if link.readlink().parent == folder and link.stat().st_size > 1 << 20:
                    return
        except OSError:
            time.sleep(0.001)


@pytest.mark.parametrize("interruption", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_keeps_the_earlier_model(
    program, tmp_path, slow_to_write, interruption
):
    # A run can finish before the signal arrives, which tests nothing.
    for attempt in range(10):
        output = save_external(tmp_path / str(attempt), "model.onnx.data")
        before = contents(output.parent)
        process = subprocess.Popen(
            [program, slow_to_write, "-o", output, "--no-verify", "--quiet"],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        )
        wait_until_writing(process, output.parent)
        process.send_signal(interruption)
        if process.wait() != 0 and output.read_bytes() == before["model.onnx"]:
            break
    assert process.returncode == -interruption
    after = contents(output.parent)
    assert after.items() >= before.items()
    if interruption != signal.SIGKILL:
        assert not any(name.endswith(".tmp") for name in after)


def test_an_input_that_shrinks_during_the_run_is_reported(program, tmp_path):
    model = save_external(tmp_path / "input", columns=400_000)
    output = save_external(tmp_path / "output", "model.onnx.data")
    before = contents(output.parent)
    process = subprocess.Popen([program, model, output], stderr=subprocess.PIPE, text=True)
    while "weights.bin" not in Path(f"/proc/{process.pid}/maps").read_text():
        assert process.poll() is None
    os.truncate(model.with_name("weights.bin"), 0)
    assert "an input file shrank" in process.communicate()[1].lower()
    assert process.returncode == 2
    assert contents(output.parent) == before


def test_a_report_that_cannot_be_finished_keeps_the_earlier_one(cli, tmp_path, reference):
    (tmp_path / "report.html").write_text("earlier")
    result = cli(
        reference,
        "/dev/null",
        "--report",
        tmp_path / "report.html",
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert "report.html" in result.stderr
    assert contents(tmp_path) == {"report.html": b"earlier"}


@pytest.mark.parametrize("external", [False, True])
def test_a_file_size_limit_keeps_the_earlier_model(cli, tmp_path, reference, external):
    output = save_external(tmp_path, "model.onnx.data")
    before = contents(tmp_path)
    result = cli(
        reference,
        output,
        *(["--external-data"] if external else []),
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)),
    )
    assert "cannot write" in result.stderr
    assert contents(tmp_path) == before


def in_private_mount(folder, options, script):
    """Runs a shell script with a file system of its own mounted on `folder`."""
    mount = shlex.join(["mount", "-t", "tmpfs", "-o", options, "tmpfs", str(folder)])
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*command, mount], check=False).returncode:
        pytest.skip("needs user namespaces")
    command.append(f"{mount} && cd {shlex.quote(str(folder))} && {script}")
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_full_disk_keeps_the_earlier_model(program, tmp_path, slow_to_write):
    run = shlex.join([str(program), str(slow_to_write), "out.onnx", "--no-verify"])
    script = f"echo earlier > out.onnx; {run}; echo $?; ls -A; cat out.onnx"
    result = in_private_mount(tmp_path, "size=1m", script)
    assert "No space left" in result.stderr
    assert result.stdout.split() == ["2", "out.onnx", "earlier"]


def test_a_read_only_disk_is_reported_before_the_input_is_read(program, tmp_path):
    result = in_private_mount(tmp_path, "ro", shlex.join([str(program), "absent.onnx", "out.onnx"]))
    assert result.returncode == 2
    assert "cannot write out.onnx" in result.stderr


def test_a_failed_check_keeps_the_earlier_model(cli, tmp_path, reference):
    output = save_external(tmp_path, "model.onnx.data")
    before = contents(tmp_path)
    cli(reference, output, "--external-data", "--require", "Relu=0", status=1)
    assert contents(tmp_path) == before


def test_a_device_is_written_to_and_not_replaced(cli, tmp_path, reference):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "copy.onnx").open("wb") as copy:
        reader = subprocess.Popen(["cat", tmp_path / "pipe"], stdout=copy)
        cli(reference, tmp_path / "pipe")
        reader.wait(timeout=10)
    assert (tmp_path / "pipe").is_fifo()
    check_results(reference, tmp_path / "copy.onnx", FEEDS)


def test_a_model_without_inputs_takes_an_empty_folder(cli, tmp_path, reference):
    model = (
        '<ir_version: 8, opset_import: ["": 17]> g () => (float y) <float c = {2}> { y = Neg(c) }'
    )
    onnx.save(onnx.parser.parse_model(model), tmp_path / "model.onnx")
    (tmp_path / "feeds").mkdir()
    assert "-2" in cli("run", tmp_path / "model.onnx", "--inputs", tmp_path / "feeds").stdout
    assert "'x'" in cli("run", reference, "--inputs", tmp_path / "feeds", status=2).stderr
