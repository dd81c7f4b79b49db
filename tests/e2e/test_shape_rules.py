"""The sizes that are proved for the outputs of the installed onnx package's operator tests.

The first input of each test gets symbolic axes, and the others become constants.
"""

import operator
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
from onnx.backend.test.loader import load_model_tests

MAY_BE_UNPROVED = (
    # The sizes depend on the content of the first input.
    "compress|constantofshape|image_decoder|melweightmatrix|nonmaxsuppression|nonzero|range|"
    "string_split|strnormalizer|unique|(hann|hamming|blackman)window|optional|"
    # Runtimes round a scale like 0.6 in different ways.
    "resize.*(scales|not_larger|not_smaller)|"
    # A size may change from one iteration to the next.
    "loop|scan"
)
FUNCTIONS = {
    "div": operator.floordiv,
    "min": min,
    "max": max,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
}


def is_usable(graph):
    return (
        graph.input
        and all(node.domain == "" for node in graph.node)
        and all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output))
    )


def make_symbolic(model, data):
    """Returns the size that each new axis name stands for."""
    model.ir_version = max(model.ir_version, 4)
    graph = model.graph
    for index, port in enumerate(graph.input[1:], 1):
        graph.initializer.append(onnx.load_tensor(data / f"input_{index}.pb"))
        graph.initializer[-1].name = port.name
    del graph.input[1:]
    sizes = {}
    for index, axis in enumerate(graph.input[0].type.tensor_type.shape.dim):
        sizes[f"d{index}"] = axis.dim_value
        axis.dim_param = f"d{index}"
    for port in graph.output:
        for axis in port.type.tensor_type.shape.dim:
            axis.Clear()
    return sizes


def size_of(axis, sizes):
    """None if the size is not stated in terms of the input's."""
    if axis.HasField("dim_value"):
        return axis.dim_value
    try:
        return eval(axis.dim_param or "None", FUNCTIONS | sizes)
    except NameError:
        return None


def claims_for(case, cli, folder):
    """Pairs of a proved size, or None, and the true one."""
    model = onnx.load(Path(case.model_dir, "model.onnx"))
    data = Path(case.model_dir, "test_data_set_0")
    if not is_usable(model.graph):
        return []
    sizes = make_symbolic(model, data)
    original, output = folder / f"{case.name}.onnx", folder / f"{case.name}.out.onnx"
    onnx.save(model, original)
    cli(original, "-o", output, "--no-verify", "--target", "onnx")

    claims = []
    for index, port in enumerate(onnx.load(output).graph.output):
        proved = [size_of(axis, sizes) for axis in port.type.tensor_type.shape.dim]
        claims += zip(proved, onnx.load_tensor(data / f"output_{index}.pb").dims, strict=True)
    return claims


def test_sizes_are_proved_unless_they_depend_on_data(cli, tmp_path):
    cases = [case for case in load_model_tests(kind="node") if "expanded" not in case.name]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda case: claims_for(case, cli, tmp_path), cases)
        claims = {case.name: result for case, result in zip(cases, results, strict=True)}

    assert sum(map(bool, claims.values())) > 1000
    assert [name for name in claims if any(a not in (None, b) for a, b in claims[name])] == []
    unproved = [name for name in claims if any(a is None for a, _ in claims[name])]
    assert [name for name in unproved if not re.search(MAY_BE_UNPROVED, name)] == []
