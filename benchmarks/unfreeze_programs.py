"""How far `unfreeze` and `check` can be trusted: programs are frozen, repaired, and compared with their source.

python -m benchmarks.unfreeze_programs development --list   # the seeds to work on
python -m benchmarks.unfreeze_programs fresh                # the seeds to report on, which are never listed
"""

import argparse
import hashlib
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxslim
import torch

import anysize
from benchmarks import size_programs
from benchmarks.size_programs import Exporter, Program
from benchmarks.unfreeze_survey import Outcome, agree, outcome_if_wrong, with_axes_renamed

SEEDS = {"development": range(400), "fresh": range(3_000_000, 3_000_300)}
TEST_SIZES = [(83, 118), (192, 128), (70, 57)]


def export(program: Program, size: tuple[int, int], cache: Path, dynamic: bool = False) -> bytes:
    path = cache / f"{program.seed}.{size[0]}x{size[1]}{'.dynamic' if dynamic else ''}.onnx"
    if path.exists():
        return path.read_bytes()
    is_dynamo = program.exporter is Exporter.DYNAMO
    if dynamic and is_dynamo:
        # Dynamo refuses to call such a program dynamic, so its users rename the axes.
        path.write_bytes(with_axes_renamed(onnx.load_from_string(export(program, size, cache))))
        return path.read_bytes()
    unfinished = path.with_suffix(".part")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            program,
            (torch.rand(1, 3, *size),),
            unfinished,
            dynamo=is_dynamo,
            opset_version=18,
            input_names=["x"],
            dynamic_axes={"x": {0: "N", 2: "H", 3: "W"}} if dynamic else None,
            external_data=False,
            verbose=False,
        )
    if program.exporter is Exporter.SLIMMED:
        unfinished.write_bytes(onnxslim.slim(onnx.load_from_string(unfinished.read_bytes())).SerializeToString())
    return unfinished.rename(path).read_bytes()


def judge(model: bytes, program: Program) -> Outcome | None:
    """None if the model gives a wrong answer at some size. Refusing a size is not wrong, and not right either."""
    engine, outcome = anysize.load(model, threads=1, match="pytorch"), Outcome.RIGHT
    for size in TEST_SIZES:
        x = np.random.default_rng(size).standard_normal((1, 3, *size), dtype=np.float32)
        with torch.no_grad():
            wanted = [each.numpy() for each in program(torch.from_numpy(x))]
        try:
            results = engine.run(x).values()
        except anysize.Error:
            outcome = Outcome.REFUSED
            continue
        if not all(map(agree, results, wanted)):
            return None
    return outcome


def repair_of(*exports: bytes) -> anysize.Unfrozen | None:
    try:
        return anysize.unfreeze(*exports)
    except anysize.ModelError:
        return None


def outcome_of(repair: anysize.Unfrozen | None, program: Program) -> Outcome:
    return Outcome.REFUSED if repair is None else judge(bytes(repair), program) or outcome_if_wrong(repair)


def trial(seed: int, cache: Path) -> dict[str, str]:
    """The outcome of one program in each column of the table."""
    program = Program(seed).eval()
    first = export(program, program.first_size, cache)
    second = export(program, program.second_size, cache)
    dynamic = export(program, program.first_size, cache, dynamic=True)
    health = "healthy" if judge(dynamic, program) is Outcome.RIGHT else "wrong"
    alone = repair_of(first)
    asked = {shapes[0][2:] for guess in (alone.guesses if alone else ()) for shapes in guess.settled_by}
    further = [export(program, (height, width), cache) for height, width in sorted(asked)]
    reports = {
        "check": anysize.check(dynamic),
        "check, given exported_at": anysize.check(dynamic, exported_at=(1, 3, *program.first_size)),
    }
    return {
        "one export": outcome_of(alone, program),
        "two exports": outcome_of(repair_of(first, second), program),
        "the exports that it asks for": outcome_of(repair_of(first, *further), program),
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
