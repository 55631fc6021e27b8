#!/usr/bin/env python
"""The `anysize` command of a wheel. The program itself lies in the package, beside the libraries that it needs."""

import importlib.util
import os
import signal
import sys

# Importing the package would import NumPy, which takes longer than many a command.
package = importlib.util.find_spec("anysize")
if package is None or package.origin is None:
    sys.exit(f"anysize: {sys.executable} does not find the package that this command belongs to")
# Python ignores these, and the program would inherit that.
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(package.origin), "anysize"), sys.argv)
