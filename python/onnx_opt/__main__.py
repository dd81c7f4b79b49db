"""The onnx-opt command of the wheel, and `python -m onnx_opt`."""

import os
import sys
from typing import NoReturn

from onnx_opt._program import find_program, program_environment


def main() -> NoReturn:
    program = find_program()
    os.execve(program, [program, *sys.argv[1:]], program_environment())


if __name__ == "__main__":
    main()
