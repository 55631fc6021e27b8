"""Prints what building and importing anysize need, and the named extras and groups of pyproject.toml."""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
named = settings["project"]["optional-dependencies"] | settings["dependency-groups"]
print(*settings["build-system"]["requires"], *settings["project"]["dependencies"], sep="\n")
for name in sys.argv[1:]:
    print(*named[name], sep="\n")
