"""The contract of the command line: spellings, messages, exit statuses and what is written."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from oracle import (
    CORPUS,
    TRAPS,
    check_results,
    count_fused_attention,
    count_ops,
    load_graph,
    mismatch,
    open_session,
    opsets,
)

BERT = CORPUS["distilbert"]
GPT2 = CORPUS["gpt2_past"]


def save(folder, graph, opset=17, header=""):
    path = folder / "in.onnx"
    text = f'<ir_version: 8, opset_import: ["": {opset}{header}]> {graph}'
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def shapes(model):
    graph = load_graph(model).graph
    return {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.output)
    }


@pytest.fixture
def two_inputs(tmp_path):
    graph = 'g (float[n,3] "x:0", float[m,3] z) => (float[k,3] y) { y = Concat<axis=0>("x:0", z) }'
    return save(tmp_path, graph)


def test_the_output_may_be_named_in_any_way(cli, tmp_path):
    outputs = [tmp_path / f"{name}.onnx" for name in "abcd"]
    shutil.copy(BERT.model, outputs[3])
    cli(BERT.model, "-o", outputs[0])
    cli(BERT.model, outputs[1])
    cli("optimize", f"--output={outputs[2]}", "--no-verify", BERT.model)
    cli(outputs[3], outputs[3])

    assert len({path.read_bytes() for path in outputs}) == 1


@pytest.mark.parametrize(
    "flags",
    [
        ["--input-shape", "x:0:2,3", "--input-shape", "z:4,3"],
        ["--input-shapes", "x:0:[2,3]", "z:[4,3]"],
        ["--overwrite-input-shape", "x:0:2x3", "z:4x3"],
        ["--input-shape=x:0:2x3,z:4x3"],
        ["--dim", "n=2", "m=4"],
        ["--dim", "n=2", "--input-shape", "z:4,-1"],
    ],
)
def test_spellings_of_shapes(cli, two_inputs, tmp_path, flags):
    cli(*flags, two_inputs, tmp_path / "out.onnx")

    assert shapes(tmp_path / "out.onnx") == {"x:0": [2, 3], "z": [4, 3], "y": [6, 3]}


def test_a_fixed_size_changes_only_on_request(optimize, tmp_path):
    model = save(tmp_path, "g (float[1,3] x) => (float[1,3] y) { y = Relu(x) }")

    assert "--overwrite-input-shape" in optimize(model, "--input-shape", "8,3", status=2).stderr
    result = optimize(model, "--overwrite-input-shape", "8,3")
    assert shapes(result.model) == {"x": [8, 3], "y": [8, 3]}
    assert "warning" in result.stderr


def test_no_shape_node_remains_when_every_axis_is_fixed(optimize):
    output = optimize(GPT2.model, "--dim", "batch=3,seq=5,past=6,total=11").model

    assert count_ops(output)["Shape"] == 0
    check_results(GPT2.model, output, GPT2.feeds()[1:2])


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--no-verfy"], "--no-verify"),
        (["--input_shape=x:1"], "--input-shape"),
        (["--skip", "atention"], "'attention'"),
        (["--only", "constants,atention"], "'attention'"),
        (["--target", "onnx-runtime"], "'onnxruntime'"),
        (["--input-shape", "input_id:1,8"], "'input_ids'"),
        (["--input-shape", "input_ids:1,8,8"], "[batch,seq]"),
        (["--input-shape", "input_ids:1,8.5"], "'8.5' is not a size"),
        (["--input-shape", "1,8"], "input_ids"),
        (["--dim", "bacth=1"], "'batch'"),
        (["--dim", "batch=1", "--dim", "batch=2"], "both 1 and 2"),
        (["--require", "verify"], "'verified'"),
        (["--require", "Sofmax=0"], "'Softmax'"),
        (["--opset", "99"], "--opset"),
        (["--threads", "-1"], "--threads"),
        (["--rtol", "nan"], "--rtol"),
        (["--report", "report.txt"], ".json"),
        (["--inputs", "missing.npz"], "missing.npz"),
        (["--inputs", CORPUS["resnet_batchnorm"].folder / "feeds_0.npz"], "feeds_0.npz"),
        (["extra.onnx"], "extra.onnx"),
        (["-o", "-"], "/dev/stdout"),
    ],
)
def test_bad_usage_is_one_message_with_advice(cli, tmp_path, flags, advice):
    result = cli(BERT.model, "-o", "out.onnx", *flags, status=2, cwd=tmp_path)

    assert advice in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert not list(tmp_path.iterdir())


def test_missing_arguments_and_misspelt_commands(cli):
    assert "--help" in cli(status=2).stderr
    assert "-o" in cli(BERT.model, status=2).stderr
    assert "'diff'" in cli("dif", BERT.model, BERT.model, status=2).stderr
    assert "--help" in cli("diff", BERT.model, status=2).stderr


def test_the_destination_is_checked_before_the_input_is_read(cli, tmp_path):
    assert "nowhere" in cli("missing.onnx", tmp_path / "nowhere/out.onnx", status=2).stderr


def test_the_inputs_weights_are_not_a_destination(cli, tmp_path):
    folder = shutil.copytree(CORPUS["vit_external_data"].folder, tmp_path / "case")

    assert "weights" in cli(folder / "model.onnx", folder / "model.onnx.data", status=2).stderr


def test_feeds_and_rules_are_not_a_destination(cli, tmp_path):
    feeds, other = (shutil.copy(BERT.folder / "feeds_0.npz", tmp_path / f"{n}.npz") for n in "ab")
    rules = tmp_path / "rules.md"
    header = '<domain: "rules", opset_import: ["": 17]>'
    rules.write_text(
        "".join(f"{header} r_{end} (x) => (y) {{ y = Tan(x) }}\n" for end in ("from", "to"))
    )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    assert "your inputs" in cli(BERT.model, "--inputs", feeds, "-o", feeds, status=2).stderr
    assert "your inputs" in cli("run", BERT.model, "--inputs", feeds, "-o", feeds, status=2).stderr
    assert "with -o" in cli(BERT.model, "--inputs", feeds, other, status=2).stderr
    assert "your rules" in cli(BERT.model, "--rules", rules, "-o", rules, status=2).stderr
    for source in (BERT.model, BERT.folder):
        flags = ["-o", tmp_path / "out", "--rules", rules, "--report", rules]
        assert "your rules" in cli(source, *flags, status=2).stderr
    assert "it is a file" in cli("run", BERT.model, "-o", rules, status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("command", [["--help"], ["manual"], ["completions", "bash"]])
def test_output_that_is_lost_is_an_error(program, command):
    with open("/dev/full", "w") as full:
        done = subprocess.run([program, *command], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 2
    assert b"cannot write to standard output" in done.stderr


@pytest.mark.parametrize("command", [["--version"], [BERT.model, "-q", "-o", "/dev/stdout"]])
def test_a_closed_standard_output_is_an_error(cli, command):
    assert "error: " in cli(*command, status=2, preexec_fn=lambda: os.close(1)).stderr


def test_a_tensor_in_a_folder_of_feeds_is_not_a_destination(cli, tmp_path):
    feeds = BERT.feeds()[0]
    for index, port in enumerate(onnx.load(BERT.model).graph.input):
        tensor = onnx.numpy_helper.from_array(feeds[port.name], port.name)
        onnx.save_tensor(tensor, tmp_path / f"input_{index}.pb")
    done = cli(BERT.model, "--inputs", tmp_path, "-o", tmp_path / "input_0.pb", status=2)
    assert "your inputs" in done.stderr


def test_a_report_does_not_replace_a_model(cli, tmp_path):
    model = shutil.copy(BERT.model, tmp_path / "in.json")

    for arguments in (["in.json", "out.onnx"], ["diff", BERT.model, model], [BERT.model, model]):
        result = cli(*arguments, "--report", "./in.json", status=2, cwd=tmp_path)
        assert "would replace the model" in result.stderr
    assert model.read_bytes() == BERT.model.read_bytes()


def test_bad_input_still_gets_a_report(optimize):
    result = optimize("missing.onnx", status=2)

    assert "missing.onnx" in result.report["error"]
    assert result.report["verification"]["status"] == "skipped"


@pytest.mark.parametrize(
    "flags",
    [
        ["--require", "verified", "--no-verify"],
        ["--require", "attention", "--skip", "attention"],
        ["--require", "attention", "--only", "constants"],
        ["--require", "attention", "--target", "onnx"],
        ["--require", "Softmax=2"],
        ["--require", "Softmax>=1"],
        ["--require", "verified,Softmax<=1", "--target", "onnx"],
    ],
)
def test_an_unmet_requirement_keeps_the_destination_and_writes_reports(cli, tmp_path, flags):
    output, report = tmp_path / "out.onnx", tmp_path / "report.json"
    output.write_bytes(b"earlier")
    result = cli(BERT.model, output, "--report", report, *flags, status=1)

    assert "is not met" in result.stderr
    assert output.read_bytes() == b"earlier"
    assert json.loads(report.read_text())["nodes_after"] > 0


def test_met_requirements(optimize):
    result = optimize(BERT.model, "--require", "verified,attention,Softmax=0,Gather>=1", "--quiet")

    assert count_fused_attention(result.model) == 2
    assert result.stdout + result.stderr == ""


@pytest.mark.parametrize(
    ("target", "opset"), [("onnx", 18), ("onnxruntime", 13), ("onnxruntime", 15)]
)
def test_the_output_has_the_chosen_opset(optimize, target, opset):
    output = optimize(BERT.model, "--target", target, "--opset", opset).model

    assert opsets(output)[""] == opset
    check_results(BERT.model, output, BERT.feeds())


def test_an_unknown_opset_is_passed_through_with_a_warning(optimize, tmp_path):
    result = optimize(save(tmp_path, "g (float[2] x) => (float[2] y) { y = Relu(x) }", opset=99))

    assert "warning: opset 99" in result.stderr
    assert opsets(result.model) == {"": 99}


def test_only_and_skip_take_passes_and_rules(cli, optimize):
    assert "\nattention " in cli("--list-passes").stdout
    only = optimize(CORPUS["transformer_encoder"].model, "--only", "structure").model
    skip = optimize(BERT.model, "--skip", "attention").model

    assert count_ops(only)["Identity"] == 0
    assert count_ops(only)["Softmax"] == count_ops(skip)["Softmax"] == 2


def test_growth_is_limited_unless_the_user_allows_it(optimize, tmp_path):
    graph = """g (float[50000] x) => (float[50000] y)
        <float start = {0}, float end = {50000}, float step = {1}> {
        ramp = Range(start, end, step)
        y = Add(x, ramp)
    }"""
    model = save(tmp_path, graph)

    assert count_ops(optimize(model).model)["Range"] == 1
    assert count_ops(optimize(model, "--max-growth", "8MB").model)["Range"] == 0


def test_functions_that_would_outgrow_the_limit_are_left_alone(optimize, tmp_path):
    def chain(op, length):
        return " ".join(f"v{i + 1} = {op}(v{i})" for i in range(length))

    graph = f"""g (float[2] v0) => (float[2] v60) {{ {chain("local.F", 60)} }}
        <domain: "local", opset_import: ["": 17]> F (v0) => (v60) {{ {chain("Sin", 60)} }}"""
    model = save(tmp_path, graph, header=', "local": 1')

    result = optimize(model)
    assert result.model.read_bytes() == model.read_bytes()
    assert "--max-growth" in result.stderr
    assert "--max-growth" in optimize(model, "--require", "verified", status=1).stderr
    assert not load_graph(optimize(model, "--max-growth", "unlimited").model).functions


def test_external_data_on_request(optimize):
    result = optimize(BERT.model, "--external-data")

    assert "model.onnx.data" in result.stdout
    check_results(BERT.model, result.model, BERT.feeds())


def test_run_writes_outputs_in_both_forms(cli, tmp_path):
    feeds = ("--inputs", BERT.folder / "feeds_1.npz")
    (expected,) = open_session(BERT.model).run(None, BERT.feeds()[1])
    cli("run", BERT.model, *feeds, "--outputs", tmp_path / "out.npz")
    cli("run", BERT.model, *feeds, "--outputs", tmp_path / "new/folder", "--threads", 1)

    assert not mismatch(expected, np.load(tmp_path / "out.npz")["last_hidden_state"])
    tensor = onnx.load_tensor(tmp_path / "new/folder/output_0.pb")
    assert not mismatch(expected, onnx.numpy_helper.to_array(tensor))


def test_run_generates_feeds_at_the_given_sizes(cli):
    assert "[2,9," in cli("run", BERT.model, "--dim", "batch=2", "seq=9").stdout


def test_run_names_the_operator_that_it_lacks(cli, tmp_path):
    graph = "g (float[2] x) => (float[2] y) { y = my.Thing(x) }"

    assert "Thing" in cli("run", save(tmp_path, graph, header=', "my": 1'), status=2).stderr


def test_inspect(cli):
    rows = [line.split() for line in cli("inspect", BERT.model).stdout.splitlines()]

    assert ["input_ids", "int64", "[batch,seq]"] in rows
    assert ["Opsets", "ai.onnx", "13"] in rows
    assert ["Softmax", "2"] in rows
    assert "(optional)" in cli("inspect", TRAPS["initializer_overridable"].model).stdout


def test_version_names_the_instruction_set(cli):
    assert any(name in cli("--version").stdout for name in ("AVX", "SSE2", "NEON", "portable"))
