"""Builds that mix installed libraries and pinned sources. Run by `make test-packages`."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from oracle import ROOT

FMT_CONFIG = """
add_library(fmt::fmt INTERFACE IMPORTED)
target_include_directories(fmt::fmt INTERFACE ${CMAKE_CURRENT_LIST_DIR}/include)
"""
HEADERS = ["google/protobuf/message_lite.h", "onnx/onnx_pb.h", "xxhash.h", "zip.h"]


def test_other_releases_beside_an_installed_library_are_not_included(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    for header in HEADERS:
        (prefix / "include" / header).parent.mkdir(parents=True, exist_ok=True)
        (prefix / "include" / header).touch()
    (prefix / "fmt-config.cmake").write_text(FMT_CONFIG)
    (prefix / "fmt-config-version.cmake").write_text("set(PACKAGE_VERSION_COMPATIBLE TRUE)")
    options = {
        "fmt_DIR": prefix,
        "CMAKE_DISABLE_FIND_PACKAGE_Protobuf": "ON",
        "CMAKE_DISABLE_FIND_PACKAGE_PkgConfig": "ON",
        "ONNX_OPT_BUILD_TESTS": "OFF",
        "ONNX_OPT_SOURCES": os.environ.get("ONNX_OPT_SOURCES", ROOT / "build-wheel/archives"),
    }
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-GNinja", "-S", ROOT, "-B", build, *definitions], check=True)

    commands = json.loads((build / "compile_commands.json").read_text())
    (command,) = (c["command"] for c in commands if c["file"].endswith("io/write_model.cpp"))
    words = shlex.split(command)
    folders = [Path(words[i + 1]) for i, word in enumerate(words) if word == "-isystem"]
    assert prefix / "include" in folders
    for header in HEADERS:
        first = next(folder for folder in folders if (folder / header).exists())
        assert first.is_relative_to(build), header
