"""Benchmarks of the build in build/. Run them from the repository's root: `python -m benchmarks.compare`."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build"
