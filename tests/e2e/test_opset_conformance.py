"""The operator tests of the installed onnx package, taken up and down through --opset."""

import re
from pathlib import Path

import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from oracle import open_session, opsets
from test_conformance import RANDOM, agrees, load_array

NEWEST = 25
# Cases with no equal form at opset 17, and those with none at 13 either.
NO_FORM_AT_17 = (
    "FLOAT8|FLOAT4|INT[24]|int4|int2$|e4m3|e5m2|float4|e8m0|float8|bitcast|cumprod|deform_conv"
    "|linear_attention|image_decoder|regex|string_concat|string_split|equal_string"
    "|averagepool.*dilations|lppool.*dilations"
    "|antialias|not_larger|not_smaller|symmetric"
)
NO_FORM = {
    17: NO_FORM_AT_17,
    13: f"{NO_FORM_AT_17}|roialign_aligned_true|training_mode|melweightmatrix",
    NEWEST: "scan_sum",
}


def with_constant_operands(case):
    """The case's model and feeds, with axes, sizes and scales as exporters write them."""
    model = onnx.load(Path(case.model_dir, "model.onnx"))
    feeds = {}
    for index, port in enumerate(list(model.graph.input)):
        tensor = onnx.load_tensor(Path(case.model_dir, f"test_data_set_0/input_{index}.pb"))
        is_list = tensor.data_type == TensorProto.INT64 and len(tensor.dims) <= 1
        if index > 0 and (is_list or port.name == "scales"):
            tensor.name = port.name
            model.graph.initializer.append(tensor)
            model.graph.input.remove(port)
        else:
            feeds[port.name] = tensor
    model.ir_version = max(model.ir_version, 4)
    return model, feeds


def is_wanted(case, target):
    if "_expanded" in case.name or any(word in case.name for word in RANDOM):
        return False
    model = onnx.load(Path(case.model_dir, "model.onnx"))
    versions = {entry.domain: entry.version for entry in model.opset_import}
    ports = (*model.graph.input, *model.graph.output)
    return (
        list(versions) == [""]
        and all(port.type.HasField("tensor_type") for port in ports)
        and (versions[""] < target if target == NEWEST else versions[""] > target)
    )


def runs_right_in_onnxruntime(model, feeds, expected, case):
    try:
        arrays = {name: numpy_helper.to_array(tensor) for name, tensor in feeds.items()}
        results = open_session(model).run(None, arrays)
    except Exception:  # noqa: BLE001 (its errors share no narrower base)
        return False
    return all(agrees(want, got, case) for want, got in zip(expected, results, strict=True))


def runs_right_in_the_executor(cli, model, feeds, expected, case):
    folder = model.parent
    for index, tensor in enumerate(feeds.values()):
        onnx.save_tensor(tensor, folder / f"input_{index}.pb")
    inputs = ["--inputs", folder] if feeds else []
    if cli("run", model, *inputs, "--outputs", folder / "results", status=None).returncode != 0:
        return False
    return all(
        agrees(want, load_array(folder / f"results/output_{index}.pb"), case)
        for index, want in enumerate(expected)
    )


def checker_objection(model):
    try:
        return onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)


def problem_with(case, target, cli, folder):
    model, feeds = with_constant_operands(case)
    folder.mkdir()
    original, converted = folder / "original.onnx", folder / "converted.onnx"
    onnx.save(model, original)
    flags = ["--opset", target, "--target=onnx", "--no-verify", "--max-growth=unlimited"]
    result = cli(original, converted, *flags, status=None)
    if result.returncode == 2 and re.search(NO_FORM[target], case.name):
        return None
    if result.returncode != 0:
        return result.stderr.strip()
    assert opsets(converted) == {"": target}
    if (objection := checker_objection(converted)) and not checker_objection(original):
        return objection
    data = Path(case.model_dir, "test_data_set_0")
    expected = [load_array(data / f"output_{i}.pb") for i in range(len(model.graph.output))]
    if runs_right_in_onnxruntime(converted, feeds, expected, case):
        return None
    if target != NEWEST and runs_right_in_onnxruntime(original, feeds, expected, case):
        return "ONNX Runtime runs the original, but fails or differs on the result"
    # ONNX Runtime lacks some operators and types, above all at the newest opsets.
    if runs_right_in_the_executor(cli, converted, feeds, expected, case):
        return None
    if runs_right_in_the_executor(cli, original, feeds, expected, case):
        return "the result differs"
    return None


@pytest.mark.parametrize("target", NO_FORM)
def test_every_case_keeps_its_results_or_has_no_form(cli, tmp_path, target):
    onnxruntime.set_default_logger_severity(4)
    cases = [case for case in load_model_tests(kind="node") if is_wanted(case, target)]
    assert len(cases) > 400
    problems = {case.name: problem_with(case, target, cli, tmp_path / case.name) for case in cases}
    lines = [f"{name}: {problem}" for name, problem in problems.items() if problem]
    assert not lines, "\n".join(lines)
