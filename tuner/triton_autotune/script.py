"""The process of `tuner script`: Python, with the tuner installed before the program's first line."""

import runpy
import sys
from pathlib import Path

from tuner.system.errors import TunerError
from tuner.triton_autotune.api import install


def main() -> None:
    is_module = sys.argv[1] == "-m"
    sys.argv = sys.argv[1 + is_module :]
    try:
        install()
    except TunerError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    sys.path.insert(0, str(Path.cwd() if is_module else Path(sys.argv[0]).resolve().parent))
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(str(Path(sys.argv[0]).absolute()), run_name="__main__")


if __name__ == "__main__":
    main()
