"""onnx-opt DIR -o DIR."""

import json
import os
import resource

import numpy as np
import onnx
import onnx.parser
import pytest
from oracle import check_results, load_graph

import onnx_opt

FEEDS = [{"x": np.ones((2, 64), np.float32)}]


def save_model(path, axis="batch", last="Relu", location=None):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[{axis}, 64] x) => (float[{axis}, 64] y) {{
          i = Identity(x)  t = Transpose(w)  m = MatMul(i, t)  y = {last}(m) }}""")
    weight = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=bool(location), location=location)


@pytest.fixture
def export(tmp_path):
    folder = tmp_path / "export"
    save_model(folder / "encoder.onnx")
    save_model(folder / "onnx/decoder.onnx", "tokens", "Tanh", "decoder.onnx_data")
    (folder / "config.json").write_text("{}")
    (folder / "config.json").chmod(0o600)
    (folder / "onnx/empty").touch()
    return folder


def contents(folder):
    paths = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
    return {name: path.is_file() and path.read_bytes() for name, path in paths.items()}


def test_models_are_optimized_and_the_rest_is_copied(cli, export, tmp_path):
    output, report = tmp_path / "new/fast", tmp_path / "report.json"
    views = [f"--report={tmp_path}/report.{kind}" for kind in ("json", "md", "html")]
    printed = cli(export, "-o", f"{output}/", *views).stdout
    assert contents(output).keys() == contents(export).keys()
    assert (output / "config.json").read_text() == "{}"
    assert (output / "config.json").stat().st_mode & 0o777 == 0o600
    for name in ("encoder.onnx", "onnx/decoder.onnx"):
        check_results(export / name, output / name, FEEDS)
        assert len(load_graph(output / name).graph.node) == 2
        assert json.loads(report.read_text())["models"][name]["written"]
        for view in (printed, *(report.with_suffix(kind).read_text() for kind in (".md", ".html"))):
            assert name.removesuffix(".onnx") in view
    once = contents(output)
    assert not cli(export, output, "-q").stderr
    assert contents(output) == once


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("failure", ["gate", "damage", "disk"])
def test_a_failure_leaves_the_destination_as_it_was(cli, export, tmp_path, failure, exists):
    output = tmp_path / "new/fast"
    if exists:
        save_model(output / "encoder.onnx", last="Abs")
        (output / "config.json").write_text("earlier")
    if failure == "damage":
        (export / "onnx/decoder.onnx").write_text("no model")
    before = contents(tmp_path)
    if failure == "disk":
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        assert "cannot write" in cli(export, output, status=2, preexec_fn=limit).stderr
    else:
        result = cli(export, output, "--require", "Tanh=0", status=1 if failure == "gate" else 2)
        assert "onnx/decoder.onnx" in result.stderr
    assert contents(tmp_path) == before


def test_in_place_keeps_and_names_the_old_data(cli, export, tmp_path):
    save_model(tmp_path / "reference.onnx", last="Tanh")
    data = (export / "onnx/decoder.onnx_data").read_bytes()
    assert "decoder.onnx_data" in cli(".", "-o", ".", cwd=export).stderr
    assert (export / "onnx/decoder.onnx_data").read_bytes() == data
    check_results(tmp_path / "reference.onnx", export / "onnx/decoder.onnx", FEEDS)


def test_a_destination_inside_the_input_is_not_read(cli, export):
    for _ in range(2):
        cli(export, export / "fast")
    assert not (export / "fast/fast").exists()


def test_a_copy_does_not_take_the_place_of_new_data(cli, export, tmp_path):
    (export / "encoder.onnx.data").write_text("a stray file")
    cli(export, tmp_path / "fast", "--external-data")
    assert (tmp_path / "fast/encoder.onnx.data").read_text() == "a stray file"
    check_results(export / "encoder.onnx", tmp_path / "fast/encoder.onnx", FEEDS)


def test_an_option_goes_to_the_models_that_it_fits(cli, export, tmp_path):
    cli(export, tmp_path / "fast", "--dim", "tokens=3")
    graphs = [
        load_graph(tmp_path / "fast" / n).graph for n in ("encoder.onnx", "onnx/decoder.onnx")
    ]
    assert [graph.input[0].type.tensor_type.shape.dim[0].dim_value for graph in graphs] == [0, 3]
    assert "fits no model" in cli(export, tmp_path / "fast", "--dim", "rows=3", status=2).stderr


def test_links_may_not_leave_the_folder(cli, export, tmp_path):
    (tmp_path / "private").write_text("not for others")
    (export / "tokenizer.json").symlink_to("../private")
    assert "tokenizer.json" in cli(export, tmp_path / "fast", status=2).stderr
    cli(export, tmp_path / "fast", "--follow-links")
    (export / "onnx/up").symlink_to("..")
    assert "above it" in cli(export, tmp_path / "fast", "--follow-links", status=2).stderr


def test_a_hugging_face_snapshot_becomes_plain_files(cli, export, tmp_path):
    snapshot = tmp_path / "snapshots/main"
    snapshot.parent.mkdir()
    (tmp_path / "blobs").mkdir()
    export.rename(snapshot)
    for index, path in enumerate([path for path in snapshot.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / f"blobs/{index}"))
    cli(snapshot, tmp_path / "fast")
    assert contents(tmp_path / "fast").keys() == contents(snapshot).keys()
    assert not any(path.is_symlink() for path in (tmp_path / "fast").rglob("*"))


def test_what_is_not_copied_is_named(cli, export, tmp_path):
    (export / ".git").mkdir()
    os.mkfifo(export / "pipe")
    assert "not copied: .git, pipe" in cli(export, tmp_path / "fast", "-q").stderr


def test_more_files_than_may_be_open(cli, export, tmp_path):
    for index in range(100):
        (export / f"{index}.txt").touch()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    cli(
        export,
        tmp_path / "fast",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, most)),
    )
    assert len(list((tmp_path / "fast").glob("*.txt"))) == 100


def test_python_takes_a_folder(export, tmp_path):
    path, report = onnx_opt.optimize(export, tmp_path / "fast")
    assert path == tmp_path / "fast"
    assert report["copied"] == ["config.json", "onnx/empty"]
