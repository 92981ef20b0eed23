"""Run `python3 run.py` on a machine with a GPU and the CUDA toolkit. It writes results.json beside itself."""

import importlib
import os
import sys

if __name__ == "__main__":
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("LC_ALL") != "C.UTF-8":  # Python 3.6 in the C locale
        os.execve(sys.executable, [sys.executable, *sys.argv], dict(os.environ, LC_ALL="C.UTF-8"))
    sys.dont_write_bytecode = True
    sys.exit(importlib.import_module("runner.main").main())
