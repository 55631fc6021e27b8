"""Runs programs that would reach for the network in a namespace of their own, which has only a loopback interface."""

import functools
import shutil
import subprocess

import pytest

_PREFIX = ["unshare", "--map-root-user", "--net", "sh", "-c", 'PATH="$PATH:/sbin" ip link set lo up && exec "$@"', "sh"]


@functools.cache
def _is_possible():
    return bool(shutil.which("unshare")) and subprocess.run([*_PREFIX, "true"], capture_output=True).returncode == 0


def offline():
    """The words to put before a command. Skips the test where the system allows no such namespace."""
    if not _is_possible():
        pytest.skip("needs `ip` and the right to make a network namespace, as `unshare --map-root-user --net` does")
    return _PREFIX
