"""An old release of ONNX Runtime: the folder $ONNX_OPT_OLD_RUNTIME, or the one `make test` fills."""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from oracle import ROOT

_RUN = """
import pickle, sys, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
results = [session.run(None, feed) for feed in pickle.load(sys.stdin.buffer)]
pickle.dump((onnxruntime.__version__, results), sys.stdout.buffer)
"""


@dataclass(frozen=True)
class OldRuntime:
    folder: Path
    release: str = "1.20.1"

    @property
    def library(self):
        """For --runtime-library."""
        return self.folder / f"onnxruntime/capi/libonnxruntime.so.{self.release}"

    def run(self, model, feeds):
        """The outputs for each feed, from a process of its own with all optimizations on."""
        done = subprocess.run(
            [sys.executable, "-c", _RUN, model],
            input=pickle.dumps(list(feeds)),
            env=os.environ | {"PYTHONPATH": str(self.folder)},
            capture_output=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr.decode()
        release, results = pickle.loads(done.stdout)
        assert release == self.release
        return results


@pytest.fixture(scope="session")
def old_runtime():
    runtime = OldRuntime(Path(os.environ.get("ONNX_OPT_OLD_RUNTIME", ROOT / ".env-old-runtime")))
    assert runtime.library.exists(), "run `make .env-old-runtime/ready`"
    return runtime
