"""The test suite's own promise: under CI nothing is skipped."""

import os
import shutil
import subprocess
import sys

import pytest
from oracle import ROOT


@pytest.mark.parametrize("skip", ["def test(): pytest.skip()", "pytest.importorskip('absent')"])
def test_a_skip_fails_under_ci(tmp_path, skip):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(f"import pytest\n{skip}\n")
    variables = os.environ | {"CI": "true", "PYTHONPATH": str(ROOT / "tests/e2e")}
    result = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        check=False,
    )
    assert result.returncode != 0
    assert b"may not be skipped" in result.stdout
