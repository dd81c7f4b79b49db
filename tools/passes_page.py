"""Write the manual's list of passes and rules: passes_page.py PROGRAM PAGE"""

import re
import subprocess
import sys
from pathlib import Path

INTRODUCTION = """\
# Passes and rules

<!-- Written by `make docs` from the rules' own names and summaries. Do not edit. -->

The passes are listed in the order in which they run. `--only` and `--skip` take the name of a pass
or of a rule, and `onnx-opt --list-passes` prints this list.
"""


def passes_page(program: Path) -> str:
    listing = subprocess.check_output([program, "--list-passes"], encoding="utf-8", env={})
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
    Path(sys.argv[2]).write_text(passes_page(Path(sys.argv[1])), encoding="utf-8")
