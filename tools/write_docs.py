"""Write the parts of the manual that come from the program: write_docs.py PROGRAM"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
DEMO_MODEL = "testdata/corpus/gpt2_past/model.onnx"
DEMO_OUTPUT = "build/demo/model.onnx"
INTRODUCTION = """\
# Passes and rules

<!-- Written by `make docs` from the rules' own names and summaries. Do not edit. -->

The passes are listed in the order in which they run. `--only` and `--skip` take the name of a pass
or of a rule, and `onnx-opt --list-passes` prints this list.
"""


def pages(program: Path) -> dict[Path, str]:
    """What each generated file should hold."""
    return {
        ROOT / "README.md": readme(program),
        ROOT / "docs/operators.md": output_of(program, "operators"),
        ROOT / "docs/passes.md": passes_page(program),
    }


def output_of(program: Path, *arguments: str) -> str:
    # Without COLUMNS and the like, lines are neither wrapped nor coloured.
    return subprocess.check_output([program, *arguments], encoding="utf-8", env={}, cwd=ROOT)


def readme(program: Path) -> str:
    """The README, with the verdict of `make demo` in its first block of text."""
    with TemporaryDirectory() as folder:
        output = f"{folder}/model.onnx"
        summary = output_of(program, DEMO_MODEL, output).replace(output, DEMO_OUTPUT)
    verdict = summary[summary.index("Optimized") : summary.index("  Inputs")]
    before, opening, rest = (ROOT / "README.md").read_text("utf-8").partition("```text\n")
    return before + opening + verdict + rest[rest.index("```") :]


def passes_page(program: Path) -> str:
    listing = output_of(program, "--list-passes")
    lines = [INTRODUCTION.rstrip()]
    for block in listing.strip().split("\n\n"):
        (name, summary), *rules = (line.split(maxsplit=1) for line in block.splitlines())
        lines += ["", f"## {name}", "", escaped(summary)]
        if rules:
            lines += ["", "| Rule | What it does |", "| --- | --- |"]
            lines += [f"| `{rule}` | {escaped(effect)} |" for rule, effect in rules]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    return re.sub(r"([|*<\\])", r"\\\1", text)


if __name__ == "__main__":
    for path, content in pages(Path(sys.argv[1]).resolve()).items():
        path.write_text(content, encoding="utf-8")
