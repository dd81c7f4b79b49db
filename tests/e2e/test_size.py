"""Neither the stack nor the heap has to grow with the model."""

import resource

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from oracle import count_ops


def save_chain(path, width, nodes, weights=()):
    ports = ([helper.make_tensor_value_info(name, 1, ["N", width])] for name in ("v0", "y"))
    nodes = [*nodes, helper.make_node("Neg", nodes[-1].output, ["y"])]
    graph = helper.make_graph(nodes, "chain", *ports, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def optimize_under(cli, folder, kind, limit):
    flags = "--threads", 1, "--require", "verified"
    cli(
        folder / "in.onnx",
        folder / "out.onnx",
        *flags,
        preexec_fn=lambda: resource.setrlimit(kind, (limit, limit)),
    )
    return count_ops(folder / "out.onnx")


@pytest.mark.parametrize(("op", "left"), [("Sin", 20_000), ("Identity", 0), ("Transpose", 0)])
def test_a_deep_chain_needs_little_stack(cli, tmp_path, op, left):
    nodes = [helper.make_node(op, [f"v{index}"], [f"v{index + 1}"]) for index in range(20_000)]
    save_chain(tmp_path / "in.onnx", 4, nodes)
    assert optimize_under(cli, tmp_path, resource.RLIMIT_STACK, 256 << 10)[op] == left


def test_rewritten_weights_are_not_all_held_at_once(cli, tmp_path):
    # 192 MiB of weights, every one of which is transposed, with a heap of 128 MiB.
    matrix = np.random.default_rng(0).standard_normal((1024, 1024), np.float32) / 32
    nodes, weights = [], []
    for index in range(48):
        weights.append(numpy_helper.from_array(np.roll(matrix, index, 0), f"w{index}"))
        nodes += [
            helper.make_node("Transpose", [f"w{index}"], [f"t{index}"]),
            helper.make_node("MatMul", [f"v{index}", f"t{index}"], [f"p{index}"]),
            helper.make_node("Tanh", [f"p{index}"], [f"v{index + 1}"]),
        ]
    save_chain(tmp_path / "in.onnx", 1024, nodes, weights)
    assert "Transpose" not in optimize_under(cli, tmp_path, resource.RLIMIT_DATA, 128 << 20)
