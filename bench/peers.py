"""Compare onnx-opt with other optimizers, each with its default options. Prints Markdown.

setup         the hardware and the versions
nodes FOLDER  for each case, the nodes that are left and the attention that is fused
race FOLDER   each tool's time and peak memory, and its output's latency in ONNX Runtime with all
              of the runtime's own optimizations on, which is what a user gets by doing nothing

"The best peer" is chosen for each case and measure, among those whose output is right. Exits 1 if
an output of onnx-opt is wrong.
"""

import argparse
import os
import platform
import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from contest import OURS, Entry, enter
from oracle import AS_DEPLOYED, Case, count_fused_attention, count_ops, find_cases, open_session
from run_peer import PEERS, STANDARD_ONLY

PORTABLE = f"{OURS} --target=onnx"
UNVERIFIED = "--no-verify"
RACED_PEERS = ("onnxsim", "onnxslim", "onnxscript-ort", "ort-bert", "ort-gpt2")
MIN_ROUNDS = 5
SECONDS_PER_MODEL = 4


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*names: str) -> None:
    print()
    print_row(*names)
    print_row("---", *["--:"] * (len(names) - 1))


def print_setup(program: Path) -> None:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"- {processor[1] if processor else platform.machine()}, {os.cpu_count()} cores")
    print("-", subprocess.check_output([program, "--version"], text=True).strip())
    packages = ("onnx", "onnxruntime", "onnxscript", "onnxsim", "onnxslim")
    print("-", ", ".join(f"{package} {version(package)}" for package in packages))


def right_entries(tools: list[str], program: Path, case: Case, folder: str) -> dict[str, Entry]:
    entries = {tool: enter(tool, program, case, Path(folder)) for tool in tools}
    for tool, entry in entries.items():
        if entry.wrong and tool not in PEERS:
            raise SystemExit(f"{tool} is wrong on {case.name}: {entry.wrong}")
    return {tool: entry for tool, entry in entries.items() if not entry.wrong}


def compare_nodes(cases: list[Case], program: Path, peers: list[str]) -> None:
    ratios: dict[str, dict[str, float]] = {OURS: {}, PORTABLE: {}}
    attention: Counter[str] = Counter()
    wrong: Counter[str] = Counter()
    print_heading(
        *("Case", "Input", OURS, "Best peer", "--target onnx", "Best standard peer"),
        *("Attention blocks", "Fused", "By best peer"),
    )
    for case in cases:
        blocks, before = case.facts.get("attention", 0), count_ops(case.model).total()
        # ONNX Runtime's transformers optimizer is not meant for models without attention.
        rivals = [p for p in peers if blocks or not p.startswith("ort-") or p == "ort-offline"]
        with TemporaryDirectory() as folder:
            entries = right_entries([OURS, PORTABLE, *rivals], program, case, folder)
            nodes = {tool: count_ops(entry.model).total() for tool, entry in entries.items()}
            fused = {t: min(blocks, count_fused_attention(e.model)) for t, e in entries.items()}
        wrong.update(peer for peer in rivals if peer not in entries)
        best = min((nodes[p] for p in rivals if p in nodes), default=before)
        best_standard = min((nodes[p] for p in STANDARD_ONLY if p in nodes), default=before)
        most_fused = max((fused[p] for p in rivals if p in fused), default=0)
        ratios[OURS][case.name] = max(nodes[OURS], 1) / max(best, 1)
        ratios[PORTABLE][case.name] = max(nodes[PORTABLE], 1) / max(best_standard, 1)
        attention.update(blocks=blocks, ours=fused[OURS], peers=most_fused)
        print_row(
            *(case.name, before, nodes[OURS], best, nodes[PORTABLE], best_standard),
            *(blocks, fused[OURS], most_fused),
        )

    print(
        "\n- Of {blocks} attention blocks, {ours} fused; by the peers, {peers}".format(**attention)
    )
    for tool, by_case in ratios.items():
        behind = ", ".join(name for name, ratio in by_case.items() if ratio > 1) or "none"
        mean = geometric_mean(by_case.values())
        print(f"- {tool}: {mean:.3f} of the best peer's nodes (geometric mean); behind on {behind}")
    print("- Wrong outputs:", ", ".join(f"{p} {count}" for p, count in wrong.items()) or "none")


def latencies(case: Case, models: dict[str, Path], threads: int) -> dict[str, float]:
    """The fastest of runs that take turns, so that noise hits all models alike."""
    feeds = case.feeds()[0]
    sessions = {name: open_session(path, AS_DEPLOYED, threads) for name, path in models.items()}
    best = dict.fromkeys(sessions, float("inf"))
    deadline = time.perf_counter() + SECONDS_PER_MODEL * len(sessions)
    rounds = 0
    while rounds < MIN_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name, session in sessions.items():
            start = time.perf_counter()
            session.run(None, feeds)
            best[name] = min(best[name], time.perf_counter() - start)
    return best


@dataclass(frozen=True)
class Lead:
    """How many times better onnx-opt did on one case; below 1, it lost."""

    latency_over_input: float
    latency_over_peer: float
    time: dict[str, float]
    memory: dict[str, float]


def race(case: Case, program: Path, peers: list[str], threads: int, tool: str) -> Lead:
    own = (tool, f"{tool} {UNVERIFIED}") if peers else (tool,)
    with TemporaryDirectory() as folder:
        entries = right_entries([*own, *peers], program, case, folder)
        models = {name: entry.model for name, entry in entries.items() if name not in own[1:]}
        latency = latencies(case, {"input": case.model} | models, threads)

    print_heading(case.name, "Output, ms", "Speed-up", "Tool, s", "Tool, MiB")
    print_row("input", f"{latency['input'] * 1e3:.2f}", "", "", "")
    for name in [*own, *peers]:
        if entry := entries.get(name):
            seconds = latency[tool if name in own else name]
            cost = f"{entry.seconds:.2f}", f"{entry.peak_mib:.0f}"
            print_row(name, f"{seconds * 1e3:.2f}", f"{latency['input'] / seconds:.2f}", *cost)
        else:
            print_row(name, "wrong", "", "", "")

    ours = {name: entries.pop(name) for name in own}
    rivals, our_latency = list(entries.values()) or [ours[tool]], latency.pop(tool)
    return Lead(
        latency["input"] / our_latency,
        min(latency.values()) / our_latency,
        {name: min(r.seconds for r in rivals) / entry.seconds for name, entry in ours.items()},
        {name: min(r.peak_mib for r in rivals) / entry.peak_mib for name, entry in ours.items()},
    )


def compare_speed(
    cases: list[Case], program: Path, peers: list[str], threads: int, tool: str
) -> None:
    leads = {case.name: race(case, program, peers, threads, tool) for case in cases}
    speed_up = geometric_mean(lead.latency_over_input for lead in leads.values())
    worst = min(leads, key=lambda name: leads[name].latency_over_peer)
    print(f"\n- Output: {speed_up:.2f} times the input's speed (geometric mean, {threads=})")
    print(f"- At worst {leads[worst].latency_over_peer:.2f} times the best other's, on {worst}")
    for name in leads[worst].time if peers else ():
        faster = geometric_mean(lead.time[name] for lead in leads.values())
        leaner = geometric_mean(lead.memory[name] for lead in leads.values())
        print(f"- {name}: {faster:.1f} times faster and {leaner:.1f} leaner than the best peer")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["setup", "nodes", "race"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("testdata/corpus"))
    parser.add_argument("--tool", type=Path, default=Path("build/onnx-opt"))
    parser.add_argument("--cases", nargs="+", metavar="NAME", help="default: all in FOLDER")
    parser.add_argument("--peers", nargs="+", choices=PEERS, metavar="NAME")
    parser.add_argument("--alone", action="store_true", help="race against the input only")
    parser.add_argument("--threads", type=int, default=1, help="of ONNX Runtime")
    parser.add_argument("--target", default="onnxruntime", help="of onnx-opt, in a race")
    args = parser.parse_args()

    found = find_cases(args.folder)
    cases = [case for name, case in found.items() if not args.cases or name in args.cases]
    if args.what == "setup":
        print_setup(args.tool)
    elif not cases:
        parser.error(f"no such cases in {args.folder}")
    elif args.what == "nodes":
        compare_nodes(cases, args.tool, args.peers or list(PEERS))
    else:
        tool = f"{OURS} --target={args.target}"
        peers = [] if args.alone else args.peers or list(RACED_PEERS)
        compare_speed(cases, args.tool, peers, args.threads, tool)


if __name__ == "__main__":
    main()
