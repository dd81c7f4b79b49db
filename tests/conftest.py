"""Fixtures that run the program under test: $ONNX_OPT, or else build/onnx-opt."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from oracle import ROOT


def fail_if_skipped(report):
    """CI installs every tool, so a skip there means that something went untested."""
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped under CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture(scope="session")
def program():
    path = Path(os.environ.get("ONNX_OPT", ROOT / "build/onnx-opt")).resolve()
    if not path.exists():
        pytest.exit(f"{path} does not exist: run make, or set ONNX_OPT", returncode=1)
    return path


@pytest.fixture(scope="session")
def cli(program):
    """cli(*arguments, status=0) runs the program and checks its exit status, unless that is None.

    Other keywords go to subprocess.run, whose result is returned.
    """

    def run(*arguments, status=0, **options):
        options = {"timeout": 600, "encoding": "utf-8", "errors": "replace"} | options
        command = [program, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, check=False, **options)
        assert status in (None, result.returncode), (
            f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result

    return run


@dataclass(frozen=True)
class Optimized:
    model: Path
    report_file: Path
    stdout: str
    stderr: str

    @property
    def report(self):
        return json.loads(self.report_file.read_text())


@pytest.fixture
def optimize(cli, tmp_path_factory):
    """optimize(model, *flags, status=0) writes an output into an empty folder of its own."""

    def run(model, *flags, status=0):
        output = tmp_path_factory.mktemp("output") / "model.onnx"
        report = tmp_path_factory.mktemp("report") / "report.json"
        result = cli(model, "-o", output, "--report", report, *flags, status=status)
        return Optimized(output, report, result.stdout, result.stderr)

    return run
