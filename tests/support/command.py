"""Running the `anysize` command, and Python, as a user would."""

import os
import subprocess
import sys

from tests.support.data import BUILD, ROOT

COMMAND = BUILD / "bin/anysize"


def run_program(*arguments, expect=0, **options):
    """Returns the finished process, whose exit code must be `expect`."""
    __tracebackhide__ = True
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == expect, f"exit code {done.returncode}, not {expect}\n{done.stdout}\n{done.stderr}"
    return done


def anysize_command(*arguments, expect=0, **options):
    return run_program(COMMAND, *arguments, expect=expect, **options)


def run_python(*arguments, expect=0, env=None, prefix=(), **options):
    """A new interpreter, in which `anysize` is the package under test."""
    environment = {**os.environ, "PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{ROOT}", **(env or {})}
    return run_program(*prefix, sys.executable, *arguments, expect=expect, env=environment, **options)
