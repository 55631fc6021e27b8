"""tidy.py BUILD JOBS: runs clang-tidy once on each of our C++ files that BUILD compiles."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("benchmarks", "cli", "python", "src", "tests")


def main(build: Path, jobs: int) -> int:
    # A file that is compiled for each instruction set has several commands, and clang-tidy would run them all.
    commands = {
        command["file"]: command
        for command in json.loads((build / "compile_commands.json").read_text())
        if any(Path(command["file"]).resolve().is_relative_to(ROOT / folder) for folder in FOLDERS)
    }
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(file: str) -> bool:
            done = subprocess.run(["clang-tidy", "--quiet", "-p", database, file], capture_output=True, text=True)
            if done.returncode:
                print(done.stdout + done.stderr, flush=True)
            return done.returncode == 0

        passed = sum(pool.map(passes, commands))
    print(f"clang-tidy: {passed} of {len(commands)} files pass")
    return 0 if commands and passed == len(commands) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2])))
