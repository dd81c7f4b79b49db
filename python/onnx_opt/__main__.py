"""The onnx-opt command of the wheel, and `python -m onnx_opt`."""

import os
import sys
from typing import NoReturn

from onnx_opt._program import find_program


def main() -> NoReturn:
    program = find_program()
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
