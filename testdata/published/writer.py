"""The command line, and the writing of a case in the format of the corpus."""

import argparse
import json
import os
import tempfile
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from runtime import Feeds, Model


@dataclass(frozen=True)
class Case:
    model: Model
    attention: int
    feeds: list[Feeds]
    samples: list[Feeds] = field(default_factory=list)
    tolerance: float | None = None


def write(case: Case, folder: Path) -> None:
    """case.json comes last, so a folder that has one is complete."""
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").unlink(missing_ok=True)
    os.link(case.model.path, folder / "model.onnx")
    for prefix, group in (("feeds", case.feeds), ("sample", case.samples)):
        for index, feeds in enumerate(group):
            case.model.run(feeds)
            np.savez(folder / f"{prefix}_{index}.npz", **case.model.declared(feeds))
    imports = onnx.load(folder / "model.onnx").opset_import
    facts = {
        "source": case.model.source,
        "exporter": case.model.exporter,
        "opset": next(entry.version for entry in imports if not entry.domain),
        "attention": case.attention,
    } | ({"tolerance": case.tolerance} if case.tolerance else {})
    (folder / "case.json").write_text(json.dumps(facts, indent=2) + "\n")


def main(catalog: dict[str, Callable[[], Case]]) -> int:
    parser = argparse.ArgumentParser(prog="make")
    parser.add_argument("out", type=Path, help="folder that receives one subfolder per case")
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(catalog)}")
    args = parser.parse_args()
    if unknown := sorted(set(args.names) - set(catalog)):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    warnings.simplefilter("ignore")
    args.out.mkdir(parents=True, exist_ok=True)
    failed = False
    # Temporary files go under OUT, so that models can be hard-linked into their cases.
    with tempfile.TemporaryDirectory(dir=args.out.resolve(), prefix=".") as tempfile.tempdir:
        for name in args.names or catalog:
            if (args.out / name / "case.json").exists():
                print(f"skip {name}")
                continue
            try:
                write(catalog[name](), args.out / name)
                print(f"ok   {name}", flush=True)
            except Exception:  # noqa: BLE001 - one missing model must not stop the others
                traceback.print_exc()
                print(f"FAIL {name}", flush=True)
                failed = True
    return int(failed)
