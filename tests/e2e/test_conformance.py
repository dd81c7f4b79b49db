"""The operator tests of the installed onnx package, run through `onnx-opt run`."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

# Their expected values are those of NumPy's generator.
RANDOM = ("training_dropout", "bernoulli", "random")
# What the executor lacks. A case that uses none of these must pass.
LACKING_OPERATORS = {"ImageDecoder", "RegexFullMatch"}
LACKING_DOMAINS = {"ai.onnx.preview", "ai.onnx.preview.training"}
# Scan at opset 8, and what ONNX leaves open: casts of floats that are out of range, and the divisor
# of a dilated window that overhangs.
LACKING_CASES = re.compile(
    r"test_scan_sum|test_cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?|"
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
# onnx 1.24 corrected their expected values to ONNX Runtime's, which test_executor.py checks.
CORRECTED = re.compile(
    r"test_resize_downsample_scales_(linear|cubic)_align_corners|"
    r"test_maxunpool_export_with_output_shape"
)


def load_array(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def may_be_refused(case, graph):
    # `run` reads files of tensors only, not of sequences or optionals.
    return (
        LACKING_CASES.fullmatch(case.name)
        or any(not port.type.HasField("tensor_type") for port in graph.input)
        or any(
            node.op_type in LACKING_OPERATORS or node.domain in LACKING_DOMAINS
            for node in graph.node
        )
    )


def agrees(want, got, case):
    if want.dtype.kind in "OUS":
        return np.array_equal(want.astype(str), got.astype(str))
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        return False
    if want.dtype.kind in "iub":
        return np.array_equal(want, got)
    # Expected values in half precision were rounded at every step, and ours only at the last.
    rounding = {"float16": 4e-3, "bfloat16": 3e-2}.get(want.dtype.name, 0.0)
    want, got = want.astype(np.float64), got.astype(np.float64)
    # A sum that cancels to nearly zero is only as exact as its terms.
    cancellation = 1e-5 * min(np.abs(want[np.isfinite(want)]).max(initial=0.1), 1e3)
    rtol, atol = max(case.rtol, rounding), max(case.atol, rounding, cancellation)
    return np.allclose(got, want, rtol, atol, equal_nan=True)


def expected_results(graph, data):
    """As `run` writes them: a sequence is its length, and its items follow the last output."""
    results, items = [], []
    for index, port in enumerate(graph.output):
        path = data / f"output_{index}.pb"
        if port.type.HasField("tensor_type"):
            results.append(load_array(path))
            continue
        if port.type.HasField("sequence_type"):
            sequence = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        else:
            sequence = numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
        results.append(np.array(len(sequence)))
        items += sequence
    return results + items


def problem_with(case, cli, outputs):
    model = Path(case.model_dir, "model.onnx")
    data = Path(case.model_dir, "test_data_set_0")
    graph = onnx.load(model).graph
    result = cli("run", model, "--inputs", data, "--outputs", outputs, status=None)
    if result.returncode == 2 and may_be_refused(case, graph):
        return None
    if result.returncode != 0:
        return f"{case.name}: exit status {result.returncode}: {result.stderr}"
    for index, want in enumerate(expected_results(graph, data)):
        if not agrees(want, load_array(outputs / f"output_{index}.pb"), case):
            return f"{case.name}: output {index} is wrong"
    return None


def test_every_case_passes_or_is_refused(cli, tmp_path):
    cases = [
        case
        for case in load_model_tests(kind="node")
        if not any(word in case.name for word in RANDOM) and not CORRECTED.fullmatch(case.name)
    ]
    assert len(cases) > 1000
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        problems = pool.map(lambda case: problem_with(case, cli, tmp_path / case.name), cases)
        assert "\n".join(filter(None, problems)) == ""
