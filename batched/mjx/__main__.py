"""`python -m jointwise.mjx SCRIPT [ARGUMENTS]`: run an MJX program, unedited, with `impl="jointwise"` registered."""

import runpy
import sys
from pathlib import Path

from . import register

if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
        sys.exit("usage: python -m jointwise.mjx SCRIPT [ARGUMENTS], where SCRIPT is a Python file")
    register()
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).absolute().parent))
    runpy.run_path(sys.argv[0], run_name="__main__")
