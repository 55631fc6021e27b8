"""How far `unfreeze` and `check` can be trusted: programs are frozen, repaired, and compared with their source.

python -m benchmarks.unfreeze_programs development --list   # the seeds to work on
python -m benchmarks.unfreeze_programs fresh                # the seeds to report on, which are never listed
"""

import argparse
import hashlib
import io
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

import numpy as np
import torch

import anysize
from benchmarks import size_programs
from benchmarks.size_programs import Program

SEEDS = {"development": range(150), "fresh": range(1_000_000, 1_000_300)}
TEST_SIZES = [(83, 118), (192, 128), (70, 57)]


class Outcome(StrEnum):
    RIGHT = "right"
    REFUSED = "refused"
    GUESSED = "wrong, with a guess"
    SILENT = "wrong, with no edit listed"
    PROVED = "wrong, with every edit proved"


def export(program: Program, size: tuple[int, int], path: Path, dynamic: bool = False) -> bytes:
    if not path.exists():
        content = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                program,
                (torch.rand(1, 3, *size),),
                content,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=17,
                input_names=["x"],
                dynamic_axes={"x": {0: "N", 2: "H", 3: "W"}} if dynamic else None,
            )
        path.write_bytes(content.getvalue())
    return path.read_bytes()


def judge(model: bytes, program: Program) -> Outcome | None:
    """None if the model gives a wrong answer at some size. Refusing a size is not wrong, and not right either."""
    engine, outcome = anysize.load(model, threads=1, match="pytorch"), Outcome.RIGHT
    for size in TEST_SIZES:
        x = np.random.default_rng(size).standard_normal((1, 3, *size), dtype=np.float32)
        with torch.no_grad():
            want = program(torch.from_numpy(x)).numpy()
        try:
            (got,) = engine.run(x).values()
        except anysize.Error:
            outcome = Outcome.REFUSED
            continue
        if got.shape != want.shape or np.linalg.norm(got - want) > 1e-4 * np.linalg.norm(want):
            return None
    return outcome


def repair_outcome(exports: list[bytes], program: Program) -> Outcome:
    try:
        repair = anysize.unfreeze(*exports)
    except anysize.ModelError:
        return Outcome.REFUSED
    wrong = Outcome.GUESSED if repair.guesses else Outcome.PROVED if repair.edits else Outcome.SILENT
    return judge(bytes(repair), program) or wrong


def trial(seed: int, cache: Path) -> dict[str, str]:
    """The outcome of one program in each column of the table."""
    program = Program(seed).eval()
    first = export(program, program.first_size, cache / f"{seed}.first.onnx")
    second = export(program, program.second_size, cache / f"{seed}.second.onnx")
    dynamic = export(program, program.first_size, cache / f"{seed}.dynamic.onnx", dynamic=True)
    health = "healthy" if judge(dynamic, program) is Outcome.RIGHT else "wrong"
    reports = {
        "check": anysize.check(dynamic),
        "check, given exported_at": anysize.check(dynamic, exported_at=(1, 3, *program.first_size)),
    }
    return {
        "one export": repair_outcome([first], program),
        "two exports": repair_outcome([first, second], program),
        **{column: f"{health} file, {'passed' if report.ok else 'warned of'}" for column, report in reports.items()},
    }


def tally(trials: Iterable[dict[str, str]]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {}
    for outcomes in trials:
        for column, outcome in outcomes.items():
            counts.setdefault(column, Counter())[outcome] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", choices=SEEDS)
    parser.add_argument("--list", action="store_true", help="print each development program's outcomes")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "anysize-programs")
    arguments = parser.parse_args()
    if arguments.list and arguments.seeds == "fresh":
        parser.error("fresh seeds stay fresh only while nobody looks at single programs")
    torch.set_num_threads(1)
    generator = Path(size_programs.__file__).read_bytes() + torch.__version__.encode()
    cache = arguments.cache / hashlib.sha256(generator).hexdigest()[:12]
    cache.mkdir(parents=True, exist_ok=True)
    trials = {seed: trial(seed, cache) for seed in SEEDS[arguments.seeds]}
    for seed, outcomes in trials.items() if arguments.list else ():
        print(seed, Program(seed).name, *outcomes.values(), sep=" | ")
    for column, counts in tally(trials.values()).items():
        print(column)
        for outcome, count in counts.most_common():
            print(f"{count:6}  {outcome}")


if __name__ == "__main__":
    main()
