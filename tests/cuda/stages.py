"""What each stage of `tests/cuda/run` does.

After a fault on a card, the driver fails every later call of that process. So on a card each test of a kernel has a
process of its own.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.cuda.jobs import Job
from tests.cuda.networks import CONVOLUTIONAL, EXPORTED

BUILD = Path(__file__).parents[2] / "build"
KERNEL_TESTS = BUILD / "tests/cpp/anysize_tests"
CORES = len(os.sched_getaffinity(0))

# The CPU's property tests, which ANYSIZE_TEST_DEVICE moves to the GPU, and the GPU's own.
PROPERTIES = "Cpu*:Rearrangements*:RandomGraphs*:CudaKernel.*"
TOO_SLOW_TO_EMULATE = "CpuChains.Give*:*InSlabs"
OPERATOR_TESTS = ["control_flow", "half_precision", "size_arithmetic"]
OPERATOR_TESTS_FOR_A_CARD = [
    "layers",
    "windows",
    "elementwise_operators",
    "movement_operators",
    "sampling",
    "fusions",
    "real_models",
]
# These reach the kernels that are not GEMMs. Only the first group's use shared memory.
WITH_SHARED_MEMORY = "CudaKernel.Attention*:CudaKernel.Softmax*:CudaKernel.TopK*:CpuNorms*:CpuReduce*:Rearrangements*"
WITHOUT_SHARED_MEMORY = (
    "CudaKernel.*:CpuConv.FirstLayer:CpuConv.Depthwise:CpuPool.Max*:CpuResize*:CpuCast*:CpuSoftmax*:RandomGraphs*"
)


class Unavailable(Exception):
    """The machine lacks something that the stage needs."""


@dataclass
class Settings:
    emulated: bool
    networks: list[str]
    precisions: list[str]


def matching_tests(pattern: str) -> list[str]:
    command = [KERNEL_TESTS, "--gtest_list_tests", f"--gtest_filter={pattern}"]
    names, suite = [], ""
    for line in subprocess.check_output(command, text=True, timeout=10).splitlines():
        if line.startswith(" "):
            names.append(suite + line.split()[0])
        else:
            suite = line
    if not names:
        raise LookupError(f"no test matches {pattern}")
    return names


def variants() -> list[str]:
    return [name.rpartition("/")[2] for name in matching_tests("*CudaVariant.PassesItsSelfCheck*")]


def gtest(name: str, pattern: str, prefix: tuple[object, ...] = (), **environment: str) -> Job:
    return Job(name, [*prefix, KERNEL_TESTS, "--gtest_brief=1", f"--gtest_filter={pattern}"], environment)


def pytest(name: str, *arguments: object) -> Job:
    # The machine's own plugins may not suit this version of pytest.
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    return Job(name, command, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


def exports(settings: Settings) -> list[Job]:
    names = [name for name in settings.networks if name in EXPORTED]
    program = "import sys; from tests.cuda.networks import path_of; path_of(sys.argv[1])"
    return [Job(name, [sys.executable, "-c", program, name]) for name in names]


def self_check(settings: Settings) -> list[Job]:
    return [gtest(variant, f"*CudaVariant.PassesItsSelfCheck/{variant}") for variant in variants()]


def kernels(settings: Settings) -> list[Job]:
    files = OPERATOR_TESTS + ([] if settings.emulated else OPERATOR_TESTS_FOR_A_CARD)
    python_tests = ["tests/cuda", *(f"--ignore=tests/cuda/test_{file}.py" for file in ("models", "placement"))]
    python_tests += [f"tests/python/test_{file}.py" for file in files]
    workers = ["-p", "xdist", "-n", min(CORES, 4), "--dist=worksteal", "--max-worker-restart=100"]
    jobs = [pytest("python", "-v", *workers, *python_tests)]
    if settings.emulated:
        return [gtest("properties", f"{PROPERTIES}:*CudaVariant*-{TOO_SLOW_TO_EMULATE}"), *jobs]
    jobs += [gtest(variant, f"*CudaVariant.*/{variant}") for variant in variants()]
    jobs += [gtest(test, test) for test in matching_tests(PROPERTIES)]
    # With one multiprocessor to fill, small problems take the large tiles.
    with_gemms = matching_tests("CpuConv*:CpuMatMul*:CpuChains*:CpuFusion*:RandomGraphs*-*Depthwise*")
    return jobs + [gtest(f"{test}, large tiles", test, ANYSIZE_CUDA_MULTIPROCESSORS="1") for test in with_gemms]


def models(settings: Settings) -> list[Job]:
    def tests_of(name: str) -> list[str]:
        return [f"tests/cuda/test_models.py::test_matches_the_cpu[{name}-{each}]" for each in settings.precisions]

    jobs = [pytest(name, "-qs", *tests_of(name)) for name in settings.networks]
    # It runs nothing, so a card's time is better spent.
    return [pytest("placement", "-v", "tests/cuda/test_placement.py"), *jobs] if settings.emulated else jobs


def sanitizer(settings: Settings) -> list[Job]:
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program and not settings.emulated:
        raise Unavailable("compute-sanitizer is not on the PATH")
    gemms = {variant: f"*CudaVariant.*/{variant}" for variant in variants()}
    with_shared = gemms | {test: test for test in matching_tests(WITH_SHARED_MEMORY)}
    without_shared = {test: test for test in matching_tests(WITHOUT_SHARED_MEMORY)}

    def prefix_of(tool: str, *flags: str) -> tuple[object, ...]:
        # We check each call of the driver ourselves, and expect some to fail.
        prefix = (program, f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no", "--print-limit=20", *flags)
        # The emulator checks every access by itself.
        return () if settings.emulated else prefix

    def checked(tool: str, patterns: dict[str, str], *flags: str) -> list[Job]:
        prefix = prefix_of(tool, *flags)
        return [gtest(f"{tool} {name}", pattern, prefix, ANYSIZE_CUDA_ARENA="0") for name, pattern in patterns.items()]

    jobs = checked("memcheck", with_shared | without_shared, "--padding=256")
    pictures = pytest("memcheck pictures", "-q", "tests/cuda/test_pictures.py", "-k", "hosts_bits")
    command = [*prefix_of("memcheck", "--padding=256"), *pictures.command]
    jobs.append(Job(pictures.name, command, pictures.environment | {"ANYSIZE_CUDA_ARENA": "0"}))
    return jobs if settings.emulated else jobs + checked("racecheck", with_shared) + checked("synccheck", with_shared)


def benchmark(settings: Settings) -> list[Job]:
    names = [name for name in settings.networks if name in EXPORTED]
    if not names:
        raise Unavailable("no network could be exported")
    program = ["tests.cuda.rehearsal", "--sides", 32, 64, "--runs", 1] if settings.emulated else ["benchmarks.gpu"]

    def table(against: str, precision: str, batch: int, sizes: int) -> Job:
        batch, sizes = (min(batch, 2), 1) if settings.emulated else (batch, sizes)
        flags = ["--against", against, "--precision", precision, "--batch", batch, "--sizes", sizes]
        chosen = [name for name in names if name in CONVOLUTIONAL or (precision, batch) == ("fp16", 1)] or names
        return Job(f"{against} {precision} at batch {batch}", [sys.executable, "-m", *program, *flags, *chosen])

    # The most wanted first, in case time runs out. cuDNN's search takes about a second for each model and size.
    return [
        table("graph", "fp16", 1, 2),
        table("eager", "fp16", 1, 10),
        table("memory", "fp16", 1, 1000),
        table("nothing", "fp16", 1, 1),
        table("graph", "tf32", 1, 1),
        table("graph", "fp16", 16, 1),
        table("graph", "tf32", 16, 1),
    ]


def sweep(settings: Settings) -> list[Job]:
    small = ["--sides", 3, "--splits", 1, 2, "--layers", 2, "--runs", 1] if settings.emulated else []
    return [Job("sweep", [sys.executable, "-m", "benchmarks.gpu_sweep", *small], logs_errors=False)]


def cpu(settings: Settings) -> list[Job]:
    names = [name for name in settings.networks if name in EXPORTED]
    if not names:
        raise Unavailable("no network could be exported")
    program = [sys.executable, "-m", "benchmarks.threads", *(["--side", 64] if settings.emulated else [])]
    scaled = [name for name in names if name in CONVOLUTIONAL] or names
    # The most wanted first, in case time runs out.
    return [Job("all cores", [*program, *names, "--threads", min(CORES, 16)]), Job("threads", [*program, *scaled])]


@dataclass(frozen=True)
class Stage:
    jobs: Callable[[Settings], list[Job]]
    file: str
    seconds: int
    is_timed: bool = False  # then it has the machine to itself, one job at a time
    needs_exports: bool = False


# The limits add up to less than ten minutes. The exports run beside the first two stages.
STAGES = {
    "selfcheck": Stage(self_check, "selfcheck.log", 20),
    "kernels": Stage(kernels, "kernels.log", 100),
    "models": Stage(models, "models.log", 50, needs_exports=True),
    "sanitizer": Stage(sanitizer, "sanitizer.log", 90),
    "benchmark": Stage(benchmark, "benchmark.md", 190, is_timed=True, needs_exports=True),
    "sweep": Stage(sweep, "sweep.csv", 45, is_timed=True),
    "cpu": Stage(cpu, "cpu.md", 75, is_timed=True, needs_exports=True),
}
EXPORT_SECONDS = STAGES["selfcheck"].seconds + STAGES["kernels"].seconds
