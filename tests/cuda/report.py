"""Tests and times the CUDA back end in stages, within ten minutes, and writes a file for each and a summary.

A stage that fails or hangs does not stop the others. The exit status is 1 if any did.
"""

import argparse
import importlib.metadata
import os
import platform
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tests.cuda.jobs import PASSED, SKIPPED, Job, run_jobs, stop_all_jobs, tally
from tests.cuda.networks import NETWORKS
from tests.cuda.stages import BUILD, CORES, EXPORT_SECONDS, STAGES, Settings, Stage, Unavailable, exports

ROOT = BUILD.parent
PRECISIONS = ["fp32", "tf32", "fp16"]
# Processes take turns on a card, so more of them would only wait.
MOST_AT_ONCE = 8
EMULATOR_SLOWDOWN = 30


@dataclass
class Outcome:
    name: str
    seconds: float = 0
    verdicts: dict[str, str] = field(default_factory=dict)
    remark: str = ""

    def is_fine(self) -> bool:
        return all(verdict in (PASSED, SKIPPED) for verdict in self.verdicts.values())

    def lines(self) -> list[str]:
        others = [f"{verdict}: {job}" for job, verdict in self.verdicts.items() if verdict != PASSED]
        others[8:] = [f"and {len(others) - 8} more"] if len(others) > 8 else []
        heading = f"{self.name:<10}{self.seconds:4.0f} s  {tally(self.verdicts) or 'not run'}"
        return [heading, *(" " * 18 + line for line in [*others, *self.remark.splitlines()])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"default: {' '.join(STAGES)}")
    parser.add_argument("--emulated", action="store_true", help="rehearse at small sizes, with no GPU")
    parser.add_argument("--data", type=Path, help="real models and pictures; default: ANYSIZE_TEST_DATA, or data/")
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS), metavar="MODEL")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="of the models stage")
    parser.add_argument("--patience", type=float, default=1, metavar="FACTOR", help="multiplies the time limits")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.stages if name not in STAGES]:
        parser.error(f"there is no stage '{unknown[0]}'; the stages are {', '.join(STAGES)}")
    if arguments.folder.name in STAGES and not arguments.stages and not arguments.folder.is_dir():
        parser.error(f"'{arguments.folder}' is a stage; name the folder for the files first")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data names '{arguments.data}', which is no folder")
    return arguments


def set_environment(arguments: argparse.Namespace) -> None:
    def prepend(variable: str, *folders: Path) -> None:
        os.environ[variable] = os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))

    os.environ.update(ANYSIZE_TEST_DEVICE="cuda", PYTHONUNBUFFERED="1", OMP_NUM_THREADS="1")
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1", YOLO_OFFLINE="1")
    prepend("PYTHONPATH", BUILD / "python", ROOT)
    if arguments.emulated:
        prepend("LD_LIBRARY_PATH", BUILD / "emulator")
    else:
        # After a fault every smaller case fails too, so shrinking would only lose the case at fault.
        os.environ.setdefault("RC_PARAMS", "seed=1 noshrink=1")
    beside = [folder for folder in (ROOT / "data", ROOT.parent / "data") if (folder / "models/real").is_dir()]
    if data := arguments.data or os.environ.get("ANYSIZE_TEST_DATA") or next(iter(beside), None):
        os.environ["ANYSIZE_TEST_DATA"] = os.path.abspath(data)


def describe_machine(emulated: bool) -> list[str]:
    def version_of(package: str) -> str:
        try:
            return f"{package} {importlib.metadata.version(package)}"
        except importlib.metadata.PackageNotFoundError:
            return f"no {package}"

    cards = ["the emulator, on which times mean nothing\n"] if emulated else []
    if not emulated:
        query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version,memory.total", "--format=csv,noheader"]
        run_jobs([Job("nvidia-smi", query)], time.monotonic() + 5, cards.append, at_once=1)
    packages = ", ".join(map(version_of, ["torch", "torchvision", "transformers", "onnx", "onnxruntime"]))
    return [
        *(f"GPU: {card.strip()}" for card in cards),
        f"{CORES} cores, Python {platform.python_version()}, {packages}",
        f"Real models and pictures: {os.environ.get('ANYSIZE_TEST_DATA', 'none, so their tests are skipped')}",
    ]


def export(settings: Settings, seconds: float) -> Outcome:
    """Takes the networks that cannot be exported out of `settings`."""
    start, output = time.monotonic(), []
    lacking = {name: missing for name in settings.networks if (missing := NETWORKS[name].missing_packages())}
    jobs = [job for job in exports(settings) if job.name not in lacking]
    verdicts = run_jobs(jobs, start + seconds, output.append, at_once=max(CORES // 2, 2))
    failed = [name for name, verdict in verdicts.items() if verdict != PASSED]
    settings.networks = [name for name in settings.networks if name not in [*lacking, *failed]]
    remarks = [f"{name} needs {' and '.join(missing)}\n" for name, missing in lacking.items()]
    for name in failed:
        remarks += [line for line in output if line.startswith(f"{name} |")][-12:]
    return Outcome("export", time.monotonic() - start, verdicts | dict.fromkeys(lacking, SKIPPED), "".join(remarks))


def run_stage(name: str, stage: Stage, settings: Settings, folder: Path, seconds: float) -> Outcome:
    start, outcome = time.monotonic(), Outcome(name)
    # Left open, since a job that could not be killed may still write.
    log = (folder / stage.file).open("w", buffering=1, encoding="utf-8")
    at_once = 1 if stage.is_timed else max(min(CORES, MOST_AT_ONCE), 2)
    try:
        outcome.verdicts = run_jobs(stage.jobs(settings), start + seconds, log.write, at_once)
    except Unavailable as reason:
        outcome.remark = str(reason)
    except (OSError, LookupError, subprocess.SubprocessError) as error:
        outcome.verdicts, outcome.remark = {"listing the tests": "FAILED"}, str(error)
    outcome.seconds = time.monotonic() - start
    return outcome


def run_stages(arguments: argparse.Namespace, folder: Path) -> bool:
    settings = Settings(arguments.emulated, arguments.models, arguments.precisions)
    patience = arguments.patience * (EMULATOR_SLOWDOWN if arguments.emulated else 1)
    chosen = {name: stage for name, stage in STAGES.items() if name in (arguments.stages or STAGES)}
    needs_exports = any(stage.needs_exports for stage in chosen.values())
    exporting = ThreadPoolExecutor().submit(export, settings, patience * EXPORT_SECONDS) if needs_exports else None

    deadline = time.monotonic()
    machine, outcomes, summary = describe_machine(arguments.emulated), [], ""
    for name, stage in chosen.items():
        if exporting and (stage.needs_exports or stage.is_timed):
            outcomes.append(exporting.result())
            exporting = None
        # A stage also gets the time that those before it left over.
        deadline = max(deadline, time.monotonic()) + patience * stage.seconds
        seconds = deadline - time.monotonic()
        print(f"{name}: at most {seconds:.0f} s, into {folder / stage.file}", flush=True)
        outcomes.append(run_stage(name, stage, settings, folder, seconds))
        # Written after each stage, in case the run is cut short.
        summary = "\n".join([*machine, "", *(line for outcome in outcomes for line in outcome.lines()), ""])
        (folder / "summary.txt").write_text(summary, encoding="utf-8")
    print(f"\n{summary}", end="", flush=True)
    return all(outcome.is_fine() for outcome in outcomes)


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.folder.resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"cannot make the folder for the files: {error}")
    set_environment(arguments)
    os.chdir(ROOT)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    try:
        sys.exit(0 if run_stages(arguments, folder) else 1)
    finally:
        stop_all_jobs()
