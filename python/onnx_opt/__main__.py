"""The onnx-opt command of the wheel, and `python -m onnx_opt`."""

import os
import signal
import subprocess
import sys
from typing import NoReturn

from onnx_opt._program import find_program, program_environment


def main() -> NoReturn:
    command = [find_program(), *sys.argv[1:]]
    if sys.platform == "win32":
        # There, exec returns to the shell at once. Ctrl-C reaches the program itself.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(subprocess.call(command, env=program_environment()))
    os.execve(command[0], command, program_environment())


if __name__ == "__main__":
    main()
