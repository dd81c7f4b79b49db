"""Finds and runs the program.

It runs in a process of its own, so its protobuf and libonnx never meet those of onnx, onnxruntime
or torch, and one wheel serves every version of Python.
"""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from onnx_opt._errors import CheckFailedError, OnnxOptError, OnnxOptWarning, Report

CHECK_FAILED = 1


def find_program() -> str:
    """The bundled program, or in a checkout, which bundles none, $ONNX_OPT or the built one."""
    package = Path(__file__).parent
    name = "onnx-opt.exe" if sys.platform == "win32" else "onnx-opt"
    bundled, built = package / "bin" / name, package.parents[1] / "build" / name
    program = bundled if bundled.exists() else Path(os.environ.get("ONNX_OPT", built))
    if not program.exists():
        raise OnnxOptError(f"{program} does not exist: install the wheel, or run make")
    return str(program)


def program_environment() -> dict[str, str]:
    """Has --runtime look for onnxruntime in this interpreter first, activated or not."""
    return {**os.environ, "ONNX_OPT_PYTHON": sys.executable}


def run_program(command: str, flags: Sequence[str], models: Sequence[Path], folder: Path) -> Report:
    """Return the command's JSON report, which is written to `folder`."""
    report_file = folder / "report.json"
    process = subprocess.run(
        [find_program(), command, *flags, "--quiet", "--report", report_file, "--", *models],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=program_environment(),
        check=False,
    )
    report: Report | None = json.loads(report_file.read_bytes()) if report_file.exists() else None
    for warning in _messages(process.stderr, "warning: "):
        warnings.warn(warning, OnnxOptWarning, stacklevel=3)

    errors = _messages(process.stderr, "error: ")
    # Models that differ give diff the status of a failed check, but that is an answer, no error.
    if report is not None and process.returncode in (0, CHECK_FAILED) and not errors:
        return report
    message = "\n".join(errors) or f"onnx-opt ended with {process.returncode}: {process.stderr}"
    error = CheckFailedError if process.returncode == CHECK_FAILED else OnnxOptError
    raise error(message.strip(), report)


def printed_by(*arguments: str | Path) -> str:
    """The standard output of a command that writes no report."""
    process = subprocess.run(
        [find_program(), *arguments], capture_output=True, encoding="utf-8", check=False
    )
    if process.returncode:
        raise OnnxOptError("\n".join(_messages(process.stderr, "error: ")))
    return process.stdout


def _messages(stderr: str, label: str) -> list[str]:
    return [line.removeprefix(label) for line in stderr.split("\n") if line.startswith(label)]
