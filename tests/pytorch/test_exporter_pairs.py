"""`onnx-opt diff` on pairs that the installed PyTorch exports now."""

import subprocess
import sys

from diffing import PAIRS, check_exporter_pair
from oracle import ROOT


def test_fresh_exports_align(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "testdata/corpus/make"))
    subprocess.run([sys.executable, ROOT / "testdata/pairs/export_pairs.py", tmp_path], check=True)

    for name in PAIRS:
        check_exporter_pair(cli, tmp_path / name, tmp_path)
