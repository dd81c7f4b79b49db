"""Runs onnx-opt or another optimizer on a case, as a whole process, and checks its output."""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from oracle import Case, WrongRewriteError, check_replaces, check_rewrite
from run_peer import PEERS

TIME_LIMIT_SECONDS = 900
OURS = "onnx-opt"


@dataclass(frozen=True)
class Entry:
    """What one tool made of one case."""

    model: Path
    seconds: float
    peak_mib: float
    #: Why the output does not count; empty if it is right.
    wrong: str


def enter(tool: str, program: Path, case: Case, folder: Path) -> Entry:
    """`tool` is a name in PEERS, or "onnx-opt" with any flags."""
    model, memory = folder / tool / "output/model.onnx", folder / tool / "memory"
    model.parent.mkdir(parents=True)
    command: list[str | Path]
    if tool in PEERS:
        command = [sys.executable, Path(__file__).with_name("run_peer.py"), tool]
    else:
        command = [program, *tool.split()[1:]]
    # GNU time, because a direct child's peak memory would include this process's.
    command = ["time", "-qf%M", "-o", memory, "timeout", str(TIME_LIMIT_SECONDS), *command]
    start = time.perf_counter()
    process = subprocess.run([*command, case.model, model], capture_output=True, check=False)
    seconds = time.perf_counter() - start

    if process.returncode == 0 and model.exists():
        wrong = _check_in_child(tool, case, model)
    else:
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if last_line.startswith("ModuleNotFoundError"):
            raise SystemExit(f"{tool}: {last_line}; see bench/requirements.txt")
        wrong = f"exit status {process.returncode}: {last_line}"
    return Entry(model, seconds, int(memory.read_text()) / 1024, " ".join(wrong.split()))


def _check_in_child(tool: str, case: Case, model: Path) -> str:
    """Some fused operators crash ONNX Runtime."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        try:
            # Other tools may lose metadata, and are run with the runtime's optimizations off only.
            child.submit(check_replaces if tool in PEERS else check_rewrite, case, model).result()
        except BrokenProcessPool:
            return "ONNX Runtime crashed"
        except WrongRewriteError as error:
            return str(error)
    return ""
