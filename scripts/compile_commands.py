"""The flags with which a build compiles each of our C++ files."""

import itertools
import json
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("benchmarks", "cli", "plugins", "python", "src", "tests")


def commands_in(build: Path) -> dict[str, tuple[str, ...]]:
    """The compiler and its flags, by file. One that is compiled for each instruction set counts once."""
    return {
        entry["file"]: tuple(itertools.takewhile(lambda word: word != "-o", shlex.split(entry["command"])))
        for entry in json.loads((build / "compile_commands.json").read_text())
        if any(Path(entry["file"]).resolve().is_relative_to(ROOT / folder) for folder in FOLDERS)
    }
