"""Times anysize beside ONNX Runtime, OpenVINO and ncnn, at sizes that never repeat and at repeated ones.

Each runtime has a process of its own, and they take turns in rounds, so that a noisy machine slows them alike. All
run float32 at batch 1. Answers are compared with ONNX Runtime's at every size. Only ratios within one run mean much.
"""

import argparse
import contextlib
import dataclasses
import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks import BUILD, cases
from benchmarks.cases import Case, elements
from benchmarks.runtimes import LOADERS
from benchmarks.worker import RuntimeFailure, Size, Timing, Worker
from tests.support.matching import mismatch

ORACLE = "onnxruntime"
RIVALS = ("onnxruntime", "openvino")  # the headline is anysize's speed over the faster of these
RANKED = ("rtdetr_l",)  # its results are ordered by scores, and rounding decides between those that nearly tie


@dataclass
class Result:
    load_ms: float
    new_ms: float
    repeated_ms: float
    peak_mib: float
    fault: str | None  # how its answers differ from the oracle's


@dataclass
class Report:
    model: str
    sizes: int = 0
    gflop: float = 0
    peak_gflops: float = 0
    bind_us: float | None = None
    results: dict[str, Result] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def fma_peak(threads: int) -> float:
    return float(subprocess.check_output([BUILD / "bin/fma_peak", str(threads)]))


def first_fault(timings: list[Timing], oracle: list[Timing], in_any_order: bool = False) -> str | None:
    for got, want in zip(timings, oracle, strict=True):
        if got.shapes != want.shapes:
            return f"shapes {got.shapes}, not {want.shapes}"
        for index, pair in enumerate(zip(got.samples, want.samples, strict=True)):
            if why := mismatch(*(map(np.sort, pair) if in_any_order else pair)):
                return f"output {index} at {want.shapes[index]}: {why}"
    return None


def take_turns(
    workers: dict[str, Worker], sizes: list[Size], warm_up: Size, report: Report, arguments: argparse.Namespace
) -> dict[str, list[Timing]]:
    """Each turn starts with an untimed run, which brings the weights back into the cache."""
    timings: dict[str, list[Timing]] = {name: [] for name in workers}
    rounds = min(arguments.rounds, len(sizes))
    for turn in range(rounds):
        report.peak_gflops = max(report.peak_gflops, fma_peak(arguments.threads))
        names = list(timings)
        first = turn % max(len(names), 1)
        for name in names[first:] + names[:first]:
            try:
                timings[name] += workers[name].time_each(sizes[turn::rounds], 1 + arguments.repeats, warm_up)
            except RuntimeFailure as failure:
                report.failures[name] = str(failure)
                del timings[name]
    return timings


def measure(case: Case, arguments: argparse.Namespace) -> Report:
    report = Report(case.name)
    try:
        survey = cases.survey(case, arguments.sizes + 2, arguments.threads)
    except RuntimeFailure as failure:
        return Report(case.name, failures={"anysize": str(failure)})
    if len(survey.sizes) < 3:
        return Report(case.name, failures={"anysize": "the model takes too few sizes in that range"})
    # The two extremes are for warming up. The rest keep their random order.
    sizes = list(survey.sizes)
    smallest, largest = (sizes.pop(sizes.index(pick(sizes, key=elements))) for pick in (min, max))
    report.sizes, report.bind_us = len(sizes), survey.bind_us
    report.gflop = survey.flops_per_element * fmean(map(elements, sizes)) / 1e9

    with contextlib.ExitStack() as stack:
        workers = {}
        for name in ["anysize", *arguments.peers]:
            try:
                model = cases.ncnn_model(case, smallest, largest, arguments.models) if name == "ncnn" else case.path
                worker = stack.enter_context(Worker(name, model, arguments.threads))
                worker.time(largest)
                workers[name] = worker
            except RuntimeFailure as failure:
                report.failures[name] = str(failure)

        timings = take_turns(workers, sizes, smallest, report, arguments)
        for name, runs in timings.items():
            report.results[name] = Result(
                load_ms=workers[name].load_ms,
                new_ms=fmean(run.milliseconds[0] for run in runs),
                repeated_ms=fmean(run.milliseconds[-1] for run in runs),
                peak_mib=workers[name].mebibytes(peak=True),
                fault=first_fault(runs, timings[ORACLE], case.name in RANKED) if ORACLE in timings else None,
            )
    return report


def print_report(report: Report) -> None:
    sizes = "a fixed size" if report.bind_us is None else f"{report.sizes} sizes, bind {report.bind_us:.0f} µs"
    print(f"\n{report.model}: {sizes}, {report.gflop:.1f} GFLOP, FMA peak {report.peak_gflops:.0f} GFLOP/s")
    print(f"  {'':<12}{'new ms':>9}{'repeat ms':>11}{'of peak':>9}{'load ms':>9}{'peak MiB':>10}  answers")
    for name, result in report.results.items():
        share = report.gflop / result.new_ms * 1e3 / report.peak_gflops
        answers = result.fault or ("match" if ORACLE in report.results else "not checked")
        print(
            f"  {name:<12}{result.new_ms:>9.2f}{result.repeated_ms:>11.2f}{share:>9.0%}{result.load_ms:>9.0f}"
            f"{result.peak_mib:>10.0f}  {'the oracle' if name == ORACLE else answers}"
        )
    for name, why in report.failures.items():
        print(f"  {name:<12}failed: {why}")
    sys.stdout.flush()


def speed_over(report: Report, peers: tuple[str, ...], column: str = "new_ms") -> str:
    """A peer whose answers are wrong has not done the same job, so it does not count."""
    times = [getattr(result, column) for name, result in report.results.items() if name in peers and not result.fault]
    ours = report.results.get("anysize")
    return f"{min(times) / getattr(ours, column):.2f}" if times and ours else "-"


def print_summary(reports: list[Report], peers: tuple[str, ...]) -> None:
    print("\nanysize's speed as a multiple of a peer's, at new sizes unless stated:\n")
    print(f"| model | {' | '.join(peers)} | faster of ORT and OpenVINO | fastest peer, repeated size |")
    print("| --- " * (len(peers) + 3) + "|")
    for report in reports:
        ratios = [speed_over(report, (peer,)) for peer in peers]
        ratios += [speed_over(report, RIVALS), speed_over(report, peers, "repeated_ms")]
        print(f"| {report.model} | {' | '.join(ratios)} |")


def main() -> int:
    peers = [name for name in LOADERS if name != "anysize"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    cases.add_arguments(parser, cases.SUITE)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--sizes", type=int, default=12, help="how many sizes to time")
    parser.add_argument("--rounds", type=int, default=4, help="how many turns each runtime gets")
    parser.add_argument("--repeats", type=int, default=2, help="further runs at each size; the last is reported")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()

    reports = []
    for case in cases.find_cases(arguments):
        reports.append(measure(case, arguments))
        print_report(reports[-1])
    if arguments.peers:
        print_summary(reports, tuple(arguments.peers))
    if arguments.json:
        arguments.json.write_text(json.dumps([dataclasses.asdict(report) for report in reports], indent=2))
    return int(any("anysize" not in report.results or report.results["anysize"].fault for report in reports))


if __name__ == "__main__":
    sys.exit(main())
