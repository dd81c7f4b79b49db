"""check_operator_lists.py FILE...: fails on a list of operator names that belongs in src/ops.

A pattern's op("A|B|C") is the rule's own business, and a pair such as "Sqrt|Pow" is two spellings
in one pattern. Anything longer is a trait: see src/ops/traits.cpp.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The history of ONNX's schemas and what each runtime implements are facts about single operators.
EXEMPT = ("src/ops/", "src/schema/opset/", "src/target/")
LONGEST = 2

COMMENT = re.compile(r"^ *//.*$", re.MULTILINE)
STRINGS = re.compile(r'(?:"(?:[^"\\\n]|\\.)*"\s*)+')
NAME = r"(?:com\.microsoft\.)?[A-Z]\w+"
LIST = re.compile(rf"\|?{NAME}(?:\|{NAME})+\|?")
IN_PATTERN = re.compile(r"\bop\(\s*(?:operators_with\([^()]*\)\s*\+\s*)?$")
TEST = r'([\w.>()*-]+?)(?:\.|->)is\("[\w.|]+"\)'
CHAIN = re.compile(rf'{TEST}(?:\s*\|\|\s*\1(?:\.|->)is\("[\w.|]+"\))+')


def lists_in(source: str) -> Iterator[tuple[int, list[str]]]:
    """Each list of names, as one string or as a chain of tests on one node, and where it starts."""
    for strings in STRINGS.finditer(source):
        text = "".join(re.findall(r'"([^"]*)"', strings[0]))
        if LIST.fullmatch(text) and not IN_PATTERN.search(source[: strings.start()][-200:]):
            yield strings.start(), re.findall(NAME, text)
    for chain in CHAIN.finditer(source):
        yield chain.start(), re.findall(NAME, " ".join(re.findall(r'"([^"]*)"', chain[0])))


def main(paths: list[str]) -> int:
    faults = 0
    for path in paths:
        if path.startswith(EXEMPT):
            continue
        source = COMMENT.sub("", Path(path).read_text())
        for start, names in lists_in(source):
            if len(names) > LONGEST:
                line = source.count("\n", 0, start) + 1
                print(f"{path}:{line}: {', '.join(names)}: ask a trait of src/ops instead")
                faults += 1
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
