"""Prints what the assembler made of each GPU kernel for one card: registers, occupancy, and the busiest loop's cost.

It needs no GPU, but cuobjdump and nvdisasm: the toolkit's, or those in Triton's package.
"""

import argparse
import importlib.util
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

MATRIX = re.compile(r"HG?MMA")
MATH = re.compile(r"HG?MMA|FFMA")
MEMORY = re.compile(r"LDG|LDS|ST[GS]|LD\b")
REGISTERS = 1 << 16


class Instruction(NamedTuple):
    name: str
    is_guarded: bool
    target: int | None  # of a branch, as a place in the kernel


class Trip(NamedTuple):
    math: int = 0
    memory: int = 0
    total: int = 0

    def rank(self) -> tuple[int, int, int]:
        return self.math, self.memory, -self.total


def cuobjdump(*arguments: object) -> str:
    folders = [os.environ["PATH"]]
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        folders.append(str(Path(triton.origin).parent / "backends/nvidia/bin"))
    environment = os.environ | {"PATH": os.pathsep.join(folders)}
    return subprocess.check_output(["cuobjdump", *map(str, arguments)], text=True, env=environment)


def instructions_in(listing: str) -> list[Instruction]:
    found = []
    for guard, name, operands in re.findall(r"/\*[0-9a-f]{4,}\*/\s+(@\S+ )?([A-Z][\w.]*)(.*?);", listing):
        target = int(operands.rpartition("0x")[2], 16) // 16 if name.startswith("BRA") else None
        found.append(Instruction(name, bool(guard) or (target is not None and "," in operands), target))
    return found


def trip_round(code: list[Instruction], first: int, last: int) -> Trip:
    """Of the ways through a loop that multiply and move the most, the shortest. An inner loop counts once."""
    best = {first: Trip()}
    for place in range(first, last + 1):
        if place not in best:
            continue
        (name, is_guarded, target), (math, memory, total) = code[place], best[place]
        trip = Trip(math + bool(MATH.match(name)), memory + bool(MEMORY.match(name)), total + 1)
        if place == last:
            return trip
        ends = target is not None or name == "EXIT"
        for after in [target, None if ends and not is_guarded else place + 1]:
            if after is not None and after > place:
                best[after] = max(best.get(after, trip), trip, key=Trip.rank)
    return Trip()


def loops_in(code: list[Instruction]) -> list[tuple[int, int]]:
    return [(each.target, place) for place, each in enumerate(code) if each.target is not None and each.target < place]


def busiest_loop(code: list[Instruction]) -> Trip:
    """A GEMM's loop has its matrix instructions, and any other the most multiply-adds."""
    loops = loops_in(code)
    on_tensor_cores = [(first, last) for first, last in loops if any(MATRIX.match(i.name) for i in code[first:last])]
    return max((trip_round(code, *loop) for loop in on_tensor_cores or loops), key=Trip.rank, default=Trip())


def planned_occupancy(build: Path, card: int) -> dict[str, str]:
    """What the host's planning counts on for each GEMM variant, which a test records."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "test.json")
        flags = ["--gtest_filter=CudaPlanning.EachVariantFits*", f"--gtest_output=json:{file}"]
        subprocess.run([build / "tests/cpp/anysize_tests", *flags], check=True, stdout=subprocess.DEVNULL)
        recorded = json.loads(file.read_text())["testsuites"][0]["testsuite"][0]
    return {key.removesuffix(f"_on_{card}"): value for key, value in recorded.items() if key.endswith(f"_on_{card}")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder, after `make cuda`")
    parser.add_argument("--card", type=int, choices=[75, 80, 86, 90], default=90, help="its compute capability")
    parser.add_argument("--loops", nargs="+", default=[], metavar="KERNEL", help="only these, with a row for each loop")
    arguments = parser.parse_args()
    binary = f"sm_{arguments.card if arguments.card != 86 else 80}"
    planned = planned_occupancy(arguments.build, arguments.card)

    columns = ["kernel", "registers", "stack, bytes", "blocks, by registers", "blocks, planned", "instructions"]
    columns += ["in a trip", "math", "memory"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    for image in sorted(arguments.build.glob("kernels/*.fatbin")):
        threads = dict(re.findall(rb"\.entry (\w+)\(.*?\.maxntid (\d+)", image.read_bytes(), re.S))
        architecture = f"-arch={binary}a" if image.stem == "hopper" and binary == "sm_90" else f"-arch={binary}"
        listing = cuobjdump("-sass", "-res-usage", architecture, image)
        resources = {name: rest for name, *rest in re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", listing)}
        for name, body in sorted(re.findall(r"Function : (\w+)(.*?)\.{10}", listing, re.S)):
            registers, stack = map(int, resources[name])
            blocks = REGISTERS // (int(threads[name.encode()]) * (registers + -registers % 8))
            code = instructions_in(body)
            row = [name, registers, stack, blocks, planned.get(name, ""), len(code)]
            chosen = [trip_round(code, *loop) for loop in loops_in(code) if name in arguments.loops]
            for math, memory, total in chosen if arguments.loops else [busiest_loop(code)]:
                print(f"| {' | '.join(map(str, [*row, total, math, memory]))} |")


if __name__ == "__main__":
    main()
