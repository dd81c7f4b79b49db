"""What onnx-opt itself costs: time and peak memory on real models, and how both grow.

cost.py --tool build/onnx-opt FOLDER     each FOLDER/*/model.onnx, beside the time of cp
cost.py --large 8                        a generated model with 8 GiB of external data
cost.py --nodes 20000 200000             generated graphs of that many nodes

Needs GNU time. Each figure is the fastest of --repeat runs, with the input in the page cache.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MIB = 1 << 20


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.peak_mib:5.0f} MiB"


@dataclass(frozen=True)
class Bench:
    tool: Path
    scratch: Path
    repeat: int

    def measure(self, command: Sequence[str | Path]) -> Cost:
        """Runs `command DESTINATION`, with a new destination each time."""
        costs = []
        for _ in range(self.repeat):
            with tempfile.TemporaryDirectory(dir=self.scratch) as name:
                memory, output = Path(name, "memory"), Path(name, "out.onnx")
                # GNU time, because a direct child's peak would include this process's memory.
                timed = ["time", "-f%M", "-o", str(memory), *map(str, command), str(output)]
                start = time.perf_counter()
                subprocess.run(timed, check=True, stdout=subprocess.DEVNULL)
                costs.append(Cost(time.perf_counter() - start, int(memory.read_text()) / 1024))
        return min(costs, key=lambda cost: cost.seconds)

    def verified(self, model: Path) -> Cost:
        return self.measure([self.tool, model, "--quiet", "--require", "verified", "-o"])

    def unverified(self, model: Path) -> Cost:
        return self.measure([self.tool, model, "--quiet", "--no-verify", "-o"])

    def compare_with_copy(self, name: str, model: Path) -> float:
        """Prints a line, and returns how many times as long as cp the tool takes unverified."""
        largest = max(model.parent.glob(model.name + "*"), key=lambda path: path.stat().st_size)
        copy = self.measure(["cp", largest])
        unverified, verified = self.unverified(model), self.verified(model)
        ratio = unverified.seconds / copy.seconds
        print(
            f"{name:28} {largest.stat().st_size / MIB:5.0f} MiB  cp {copy.seconds:6.3f} s"
            f"  unverified {unverified} ({ratio:4.1f}x cp)  verified {verified}",
            flush=True,
        )
        return ratio


class Builder:
    """Makes a graph from x, a float[batch, width], to one result of the same shape."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names = (f"v{index}" for index in count())

    def op(self, op_type: str, *inputs: str) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [next(self.names)]))
        return str(self.nodes[-1].output[0])

    def constant(self, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values, next(self.names)))
        return self.constants[-1].name

    def save(self, result: str, path: Path) -> None:
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", self.width])
            for name in ("x", result)
        )
        graph = helper.make_graph(self.nodes, "generated", [x], [y], self.constants)
        opsets = [helper.make_opsetid("", 17)]
        path.write_bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        )


def write_large_model(path: Path, gib: float) -> None:
    """Linear layers whose every weight is transposed in the graph, and so has to be rewritten."""
    width = 4096
    builder, value = Builder(width), "x"
    random = np.random.default_rng(0)
    matrix = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
    with path.with_name(path.name + ".data").open("wb") as data:
        while data.tell() < gib * (1 << 30):
            weight = TensorProto(
                name=next(builder.names), data_type=TensorProto.FLOAT, dims=matrix.shape
            )
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value=Path(data.name).name)
            weight.external_data.add(key="offset", value=str(data.tell()))
            matrix[0] = random.standard_normal(width) / width**0.5  # No two weights are equal.
            matrix.tofile(data)
            builder.constants.append(weight)
            product = builder.op("MatMul", value, builder.op("Transpose", weight.name))
            value = builder.op("Tanh", product)
    builder.save(value, path)


def plain_step(builder: Builder, value: str) -> str:
    """Nothing to rewrite but an Identity."""
    return builder.op("Identity", builder.op("Add", builder.op("Sin", value), "x"))


def vanishing_step(builder: Builder, value: str) -> str:
    """The whole chain is removed."""
    return builder.op("Transpose", builder.op("Transpose", builder.op("Identity", value)))


def layer_step(builder: Builder, value: str) -> str:
    """Weights, shape arithmetic and reshapes, as exporters write them."""
    weights = np.random.default_rng(len(builder.nodes)).standard_normal((9, 8), np.float32) / 4
    shape = builder.op("Shape", value)
    heads = builder.op("Reshape", value, builder.constant(np.array([0, 2, 4], np.int64)))
    product = builder.op(
        "MatMul", builder.op("Reshape", heads, shape), builder.constant(weights[1:])
    )
    biased = builder.op("Add", product, builder.constant(weights[0]))
    return builder.op("Add", builder.op("Tanh", biased), "x")


STEPS = {"plain": plain_step, "vanishing": vanishing_step, "layers": layer_step}


def write_chain(path: Path, step: Callable[[Builder, str], str], nodes: int) -> None:
    builder, value = Builder(8), "x"
    while len(builder.nodes) < nodes:
        value = step(builder, value)
    builder.save(value, path)


def bench_growth(bench: Bench, sizes: Sequence[int]) -> None:
    for name, step in STEPS.items():
        costs = []
        for nodes in sizes:
            write_chain(bench.scratch / "chain.onnx", step, nodes)
            costs.append(bench.verified(bench.scratch / "chain.onnx"))
            growth = costs[-1].seconds / costs[0].seconds
            print(f"{name:10} {nodes:8} nodes  verified {costs[-1]}  {growth:5.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--tool", type=Path, default=Path("build/onnx-opt"))
    parser.add_argument("--large", type=float, metavar="GIB", help="needs 3 times that on disk")
    parser.add_argument("--nodes", type=int, nargs="+", default=[])
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args()
    if not shutil.which("time"):
        parser.error("GNU time is not installed")

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.tool, Path(scratch), args.repeat)
        models = [path for folder in args.folders for path in sorted(folder.rglob("model.onnx"))]
        if ratios := [bench.compare_with_copy(model.parent.name, model) for model in models]:
            print(f"unverified, geometric mean: {geometric_mean(ratios):.1f}x cp")
        if args.nodes:
            bench_growth(bench, args.nodes)
        if args.large:
            write_large_model(bench.scratch / "large.onnx", args.large)
            print(f"{args.large} GiB  verified {bench.verified(bench.scratch / 'large.onnx')}")


if __name__ == "__main__":
    main()
