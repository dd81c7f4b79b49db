"""The packages for other systems in dist/, away from the checkout. Run by `make test-ports`."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from oracle import ROOT

# A Cortex-A72 has NEON and nothing newer.
QEMU = ("qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu")


@dataclass(frozen=True)
class Port:
    name: str
    emulator: tuple[str, ...]
    wheel_tag: str
    program_name: str
    # Within its folder in .env-pythons.
    python: str

    def run(self, *command, status=0, cwd="/", env=None):
        done = subprocess.run(
            [*self.emulator, *command],
            cwd=cwd,
            env=os.environ | {"LC_ALL": "C.UTF-8"} | (env or {}),
            input="",
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def path(self, path):
        """As a user of that system would type it."""
        return "Z:" + str(path).replace("/", "\\") if self.emulator == ("wine",) else str(path)

    def in_python_folder(self, pattern):
        (path,) = (ROOT / ".env-pythons" / self.name).glob(pattern)
        return path

    @property
    def wheel(self):
        (path,) = (ROOT / "dist").glob(f"onnx_opt-*-py3-none-{self.wheel_tag}.whl")
        return path


PORTS = {
    "linux-aarch64": Port(
        "linux-aarch64",
        QEMU,
        "manylinux_2_28_aarch64",
        "onnx-opt",
        "bin/python",
    ),
    "windows-x86_64": Port(
        "windows-x86_64",
        ("wine",),
        "win_amd64",
        "onnx-opt.exe",
        "python.exe",
    ),
}


def pytest_addoption(parser):
    parser.addoption("--port", action="append", choices=PORTS, help="test only these ports")


def chosen_ports(config):
    return config.getoption("--port") or list(PORTS)


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "test_windows.py" and "windows-x86_64" not in chosen_ports(config):
        return True
    return None


def pytest_generate_tests(metafunc):
    only = getattr(metafunc.module, "PORT", None)
    names = [only] if only else chosen_ports(metafunc.config)
    metafunc.parametrize("port", [PORTS[name] for name in names], ids=names, scope="session")


@pytest.fixture(scope="session", autouse=True)
def wine_services(port):
    """Started by a test, they would inherit its pipes and hold them open."""
    silent = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    if port.emulator == ("wine",):
        subprocess.run(["wineboot"], check=True, **silent)


@pytest.fixture(scope="session")
def program(port, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked here")
    (archive,) = (ROOT / "dist").glob(f"onnx-opt-*-{port.name}.*")
    shutil.unpack_archive(archive, folder)
    (path,) = Path(folder).glob(f"*/bin/{port.program_name}")
    return path


@pytest.fixture
def onnx_opt(port, program):
    def run(*arguments, **options):
        words = [port.path(word) if isinstance(word, Path) else word for word in arguments]
        return port.run(program, *words, **options)

    return run


@pytest.fixture
def output(tmp_path):
    (tmp_path / "output").mkdir()
    return tmp_path / "output/model.onnx"
