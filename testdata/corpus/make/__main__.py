"""Write corpus cases: python make OUT [--full] [NAME...]"""

from __future__ import annotations

import argparse
import importlib
import sys
import traceback
import warnings
from pathlib import Path

import torch
from harness import CASES, installed_toolchain, write

FAMILIES = ("encoders", "decoders", "images", "quantised", "structure")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make", description="Write the cases that the installed toolchain can build."
    )
    parser.add_argument("out", type=Path, help="folder that receives one subfolder per case")
    parser.add_argument("names", nargs="*", help="cases to write (default: all)")
    parser.add_argument(
        "--full", action="store_true", help="write the real-size models instead of the corpus"
    )
    args = parser.parse_intermixed_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for family in FAMILIES:
        importlib.import_module(family)
    if unknown := sorted(set(args.names) - set(CASES)):
        parser.error(f"unknown cases: {', '.join(unknown)}")

    failed = False
    for name in args.names or [name for name, item in CASES.items() if item.full == args.full]:
        item = CASES[name]
        if item.toolchain != installed_toolchain():
            print(f"skip {name}: needs the {item.toolchain} toolchain")
            continue
        try:
            print(f"ok   {name}: {write(item, args.out)}", flush=True)
        except Exception:  # noqa: BLE001 - one broken export must not stop the others
            traceback.print_exc()
            print(f"FAIL {name}", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
