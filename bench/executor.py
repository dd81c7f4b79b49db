"""Time onnx-opt's executor beside ONNX Runtime, with all its optimizations on. Prints Markdown.

models     each case in FOLDER, optimized by onnx-opt, on its first feeds
attention  causal attention over 2,048 tokens, against each form that ONNX Runtime has for it
product    products with a constant matrix, as a share of the core's peak

The two take turns, and the fastest run of each counts. Exits 1 if a mark is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnx.parser
from oracle import AS_DEPLOYED, Case, Feeds, find_cases, mismatch, open_session
from peers import print_heading, print_row

PARTS = ("models", "attention", "product")
MODEL_MARK = 0.9
ATTENTION_MARK = 1.3
SECONDS_PER_TURN = 0.4
TOKENS, HEADS, HEAD_SIZE = 2048, 8, 64
PRODUCTS = ((1024, 1024, 1024), (128, 768, 3072), (128, 3072, 768))
RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Contest:
    program: Path
    folder: Path
    rounds: int

    def run(self, *arguments: object) -> None:
        subprocess.run([self.program, *map(str, arguments), "--quiet"], check=True)

    def our_seconds(self, model: Path, feeds: Path, threads: int, runs: int) -> float:
        report = self.folder / "bench.json"
        options = ("--inputs", feeds, "--threads", threads, "--runs", runs, "--report", report)
        self.run("bench", model, "--no-optimize", *options)
        return float(json.loads(report.read_text())["models"][0]["min_ms"]) / 1e3

    def race(self, ours: Path, theirs: list[Path], feeds: Feeds, threads: int) -> list[float]:
        """The seconds of `ours` in onnx-opt, then of each of `theirs` in ONNX Runtime."""
        feeds_file, results = self.folder / "feeds.npz", self.folder / "results.npz"
        np.savez(feeds_file, **feeds)  # type: ignore[arg-type]
        self.run("run", ours, "--inputs", feeds_file, "--outputs", results)
        sessions = [open_session(model, AS_DEPLOYED, threads) for model in theirs]

        def their_seconds(index: int) -> float:
            start = time.perf_counter()
            sessions[index].run(None, feeds)
            return time.perf_counter() - start

        for model, session in zip(theirs, sessions, strict=True):
            name = session.get_outputs()[0].name
            if problem := mismatch(session.run([name], feeds)[0], np.load(results)[name]):
                raise SystemExit(f"the executor and ONNX Runtime differ on {model}: {problem}")
        runs = max(2, round(SECONDS_PER_TURN / their_seconds(0)))
        turns = [
            [self.our_seconds(ours, feeds_file, threads, runs)]
            + [min(their_seconds(index) for _ in range(runs)) for index in range(len(sessions))]
            for _ in range(self.rounds)
        ]
        return [min(seconds) for seconds in zip(*turns, strict=True)]

    def save(self, name: str, opset: int, graph: str, constants: Feeds) -> Path:
        header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
        model = onnx.parser.parse_model(header + graph)
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(value, key) for key, value in constants.items()
        )
        path = self.folder / f"{name}.onnx"
        onnx.save(model, path)
        return path


def real(*dims: int) -> np.ndarray:
    return RANDOM.standard_normal(dims, np.float32)


def compare_models(contest: Contest, cases: list[Case], thread_counts: list[int]) -> bool:
    ratios: dict[int, list[float]] = {threads: [] for threads in thread_counts}
    print_heading("Optimized model", "Threads", "onnx-opt, ms", "ONNX Runtime, ms", "Speed")
    for case in cases:
        with TemporaryDirectory(dir=contest.folder) as folder:
            model = Path(folder, f"{case.name}.onnx")
            contest.run(case.model, model, "--no-verify")
            for threads in thread_counts:
                ours, theirs = contest.race(model, [model], case.feeds()[0], threads)
                ratios[threads].append(theirs / ours)
                times = f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}"
                print_row(case.name, threads, *times, f"{theirs / ours:.2f}")
    print()
    means = {threads: geometric_mean(values) for threads, values in ratios.items()}
    for threads, mean in means.items():
        print(f"- {mean:.2f} of ONNX Runtime's speed (geometric mean, {threads=})")
    return min(means.values()) >= MODEL_MARK


def attention_forms(contest: Contest) -> Iterator[Path]:
    """The same function of q, k and v in each model. The first is the one that onnx-opt runs."""
    tensor = f"float[1,{TOKENS},{HEADS * HEAD_SIZE}]"
    constants = {
        "mask": np.triu(np.full((1, 1, TOKENS, TOKENS), np.finfo(np.float32).min), 1),
        "last": np.array([TOKENS - 1], np.int32),
        "total": np.array(TOKENS, np.int32),
        "split": np.array([0, 0, HEADS, HEAD_SIZE]),
        "merged": np.array([0, 0, -1]),
        "scale": np.array(HEAD_SIZE**-0.5, np.float32),
    }
    mha = f"y = com.microsoft.MultiHeadAttention<num_heads = {HEADS}"
    forms = {
        "MultiHeadAttention, unidirectional": mha + ", unidirectional = 1>(q, k, v)",
        "MultiHeadAttention with a bias": mha + '>(q, k, v, "", "", mask)',
        "GroupQueryAttention": f"""y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {HEADS}>(q, k, v, "", "", last, total)""",
        "Attention, is_causal": f"""y = Attention
            <q_num_heads = {HEADS}, kv_num_heads = {HEADS}, is_causal = 1>(q, k, v)""",
        "MatMul and Softmax": """
            q4 = Reshape(q, split)  qt = Transpose<perm = [0,2,1,3]>(q4)
            k4 = Reshape(k, split)  kt = Transpose<perm = [0,2,3,1]>(k4)
            v4 = Reshape(v, split)  vt = Transpose<perm = [0,2,1,3]>(v4)
            products = MatMul(qt, kt)  scaled = Mul(products, scale)  scores = Add(scaled, mask)
            weights = Softmax(scores)  sums = MatMul(weights, vt)
            y4 = Transpose<perm = [0,2,1,3]>(sums)  y = Reshape(y4, merged)""",
    }
    for name, nodes in forms.items():
        graph = f"g ({tensor} q, {tensor} k, {tensor} v) => ({tensor} y) {{ {nodes} }}"
        yield contest.save(name, 23, graph, {k: v for k, v in constants.items() if k in nodes})


def compare_attention(contest: Contest, thread_counts: list[int]) -> bool:
    forms = list(attention_forms(contest))
    feeds = {name: real(1, TOKENS, HEADS * HEAD_SIZE) for name in "qkv"}
    columns = [contest.race(forms[0], forms, feeds, threads) for threads in thread_counts]
    leads = [min(theirs) / ours for ours, *theirs in columns]
    title = f"Causal attention, {TOKENS} tokens, {HEADS} heads of {HEAD_SIZE}"
    print_heading(title, *(f"ms, {threads=}" for threads in thread_counts))
    names = ["onnx-opt", *(f"ONNX Runtime: {form.stem}" for form in forms)]
    for name, *seconds in zip(names, *columns, strict=True):
        print_row(name, *(f"{value * 1e3:.1f}" for value in seconds))
    print_row("Speed against the fastest form", *(f"{lead:.2f}" for lead in leads))
    return min(leads) >= ATTENTION_MARK


def compare_products(contest: Contest) -> None:
    probe, source = contest.folder / "peak", Path(__file__).with_name("peak.cpp")
    flags = ["-O2", "-march=native", "-ffp-contract=fast"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", probe], check=True)
    peak, rates = 0.0, {}
    for m, k, n in PRODUCTS:
        peak = max(peak, float(subprocess.check_output([probe])))
        graph = f"g (float[{m},{k}] x) => (float[{m},{n}] y) {{ y = MatMul(x, w) }}"
        model = contest.save("product", 17, graph, {"w": real(k, n)})
        times = contest.race(model, [model], {"x": real(m, k)}, threads=1)
        rates[f"{m} x {k} x {n}"] = [2 * m * k * n / seconds / 1e9 for seconds in times]
    print_heading("Product", "onnx-opt, GFLOP/s", "ONNX Runtime", f"Share of the peak of {peak}")
    for sizes, (ours, theirs) in rates.items():
        print_row(sizes, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / peak:.0%}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="as testdata/corpus/make-full writes it")
    parser.add_argument("--tool", type=Path, default=Path("build/onnx-opt"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="default: all in FOLDER")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side gets")
    args = parser.parse_args()
    found = find_cases(args.folder)
    cases = [case for name, case in found.items() if not args.cases or name in args.cases]
    if "models" in args.parts and not cases:
        parser.error(f"no such cases in {args.folder}")

    met = True
    with TemporaryDirectory() as folder:
        contest = Contest(args.tool.resolve(), Path(folder), args.rounds)
        if "models" in args.parts:
            met &= compare_models(contest, cases, args.threads)
        if "attention" in args.parts:
            met &= compare_attention(contest, args.threads)
        if "product" in args.parts:
            compare_products(contest)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
