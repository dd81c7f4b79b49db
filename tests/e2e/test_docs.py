"""The manual's commands run, its links lead somewhere, and it keeps up with the program."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from oracle import CORPUS, ROOT
from write_docs import pages

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("onnx-opt ")]


def pages_with(examples):
    return [pytest.param(page, id=page.name) for page in PAGES if examples(page)]


@pytest.fixture
def desk(tmp_path):
    """A folder with the files that the examples speak of."""
    shutil.copy(CORPUS["distilbert"].model, tmp_path)
    shutil.copy(CORPUS["distilbert"].folder / "feeds_1.npz", tmp_path / "feeds.npz")
    (tmp_path / "testdata").symlink_to(ROOT / "testdata")
    return tmp_path


@pytest.mark.parametrize("page", pages_with(commands))
def test_commands_run(page, program, desk):
    path = f"{program.parent}{os.pathsep}{os.defpath}"
    for command in commands(page):
        subprocess.run(command, shell=True, check=True, cwd=desk, env={"PATH": path})


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_examples_run(page, program, desk):
    script = "".join(blocks(ROOT / page, "python"))
    variables = {"PYTHONPATH": str(ROOT / "python"), "ONNX_OPT": str(program)}

    subprocess.run([sys.executable, "-c", script], check=True, cwd=desk, env=variables)
    assert (desk / "fast.onnx").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+\.?\w*)[)#]", re.sub(r"`[^`]*`", "", text)):
        assert (page.parent / target).exists(), target
    for target in re.findall(
        r"(?:`|^|\$ )make ([a-z][a-z-]*)(?=`| +#| [A-Z]|$)", text, re.MULTILINE
    ):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()

    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("command", ["optimize", "diff", "bench", "run", "inspect"])
def test_every_option_is_documented(cli, command):
    def options(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    page = (ROOT / "docs/command-line.md").read_text()
    assert options(cli(command, "--help").stdout) <= options(page)


def test_generated_pages_are_current(program):
    def without_errors(text):
        """Rounding errors depend on the processor."""
        return re.sub(r"largest error .*", "", text)

    for path, content in pages(program).items():
        assert without_errors(path.read_text()) == without_errors(content), "run make docs"
