"""Builds with the system's compiler and no conda, as most users would. Run by `make test-pip`."""

import os
import shutil
import subprocess

import pytest
from oracle import CORPUS, ROOT, check_rewrite

CASE = CORPUS["gpt2_past"]
# What pip needs to reach its index, and nothing that the Makefile has set.
KEPT = ("HOME", "PIP_", "SSL_", "REQUESTS_", "http_proxy", "https_proxy", "ONNX_OPT_SOURCES")
PLAIN = {name: value for name, value in os.environ.items() if name.startswith(KEPT)}
PLAIN["PATH"] = os.defpath


def run(*command):
    done = subprocess.run(command, env=PLAIN, cwd="/", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_git():
    return f"git+{ROOT.as_uri()}"


def from_sdist():
    (sdist,) = (ROOT / "dist").glob("onnx_opt-*.tar.gz")
    return sdist


@pytest.mark.parametrize("source", [from_git, from_sdist])
def test_pip_builds_and_installs_it(tmp_path, source):
    venv, output = tmp_path / "venv", tmp_path / "output/model.onnx"
    run(shutil.which("python3", path=os.defpath), "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--no-cache-dir", source())
    output.parent.mkdir()
    feeds = CASE.folder / "feeds_1.npz"
    run(venv / "bin/onnx-opt", CASE.model, output, "--require=verified", "--inputs", feeds)
    check_rewrite(CASE, output)
    assert (venv / "share/man/man1/onnx-opt.1").exists()
