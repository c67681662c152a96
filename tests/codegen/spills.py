"""Checks that the convolutions' inner loops keep their values in registers on AArch64.

Compiles the program that the engine writes for NEON, and prints a line for each kernel variant.
"""

import argparse
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

PRINTER = Path(__file__).resolve().parents[2] / "build/release/bin/neon-program"
# PoCL renames the built-ins with macros, which the engine's own versions must get past.
POCL_NAMES = "/usr/share/pocl/include/_builtin_renames.h"
CPUS = ("cortex-a72", "cortex-a76")
WITHOUT_SDOT = ("cortex-a53", "cortex-a72")

SDOT = r"\.inst\s+0x4e[89].9[4-7]"
MULTIPLY_ADD = re.compile(rf"(fmla|mla|[su]mlal2?)\s+v|{SDOT}")
ON_STACK = re.compile(r"\b(Spill|Reload)\b|\[sp\b")


@dataclass
class Finding:
    variant: str
    multiply_adds: int  # In the longest loop.
    spills: int  # Instructions that spill or reload, in all of the loops.
    problem: str | None


def pipe(command: list[str | Path], text: str = "") -> str:
    return subprocess.run(command, input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


def engine_program(cpu: str) -> str:
    return pipe([PRINTER] if cpu in WITHOUT_SDOT else [PRINTER, "sdot"])


def compile_for(cpu: str, program: str, clang: str = "clang") -> str:
    """In two rounds, as PoCL does. The back end lacks the calling convention of kernels."""
    command = [clang, "--target=aarch64-linux-gnu", f"-mcpu={cpu}", "-w", "-S", "-o", "-"]
    options = ["-O2", "-emit-llvm", "-cl-std=CL1.2", "-cl-mad-enable", "-x", "cl", "-"]
    options += ["-cl-no-stdinc", "-include", POCL_NAMES, "-include", "opencl-c.h"]
    code = pipe(command + options, program)
    return pipe(
        [*command, "-O3", "-fverbose-asm", "-x", "ir", "-"], code.replace("spir_kernel", "")
    )


def variants_of(program: str) -> dict[str, dict[str, str]]:
    """The macros of each variant, by its prefix."""
    variants = {}
    for part in re.finditer(r"(?s)(.*?)^STEP (\w+)_Run\(.*?((?:^#undef \w+\n)+)", program, re.M):
        text, prefix, undefined = part.groups()
        macros = dict(re.findall(r"^#define (\w+) (.*)", text, re.M))
        variants[prefix] = {name: macros[name] for name in undefined.split()[1::2]}
    return variants


def inner_loops(function: str) -> list[list[str]]:
    """The instructions of each innermost loop, going by LLVM's comments on the basic blocks."""
    loops = defaultdict(list)
    innermost = []
    for block in re.split(r"^(?=\.LBB\w+:|// %bb\.)", function, flags=re.M):
        if "This Inner Loop Header" in block:
            header = block[2 : block.index(":")]
            innermost.append(header)
        elif member := re.search(r"in Loop: Header=(\w+)", block):
            header = member[1]
        else:
            continue
        loops[header] += re.findall(r"^\t((?:[a-z]|\.inst).*)", block, re.M)
    return [loops[header] for header in innermost]


def count(pattern: re.Pattern, lines: list[str]) -> int:
    return sum(pattern.search(line) is not None for line in lines)


def summing_loops(function: str) -> list[list[str]]:
    """Loops that write results multiply too, to rescale or for an activation, and are left out."""
    return [
        loop
        for loop in inner_loops(function)
        if count(MULTIPLY_ADD, loop)
        and not any(line.startswith("st") and not ON_STACK.search(line) for line in loop)
    ]


def inspect(prefix: str, macros: dict[str, str], assembly: str) -> Finding:
    found = re.search(rf"(?s)^{prefix}_Run:.*?^\.Lfunc_end", assembly, re.M)
    function = found[0] if found else ""
    loops = summing_loops(function)
    longest = max((count(MULTIPLY_ADD, loop) for loop in loops), default=0)
    spills = sum(count(ON_STACK, loop) for loop in loops)
    problem = None
    if call := re.search(r"^\tbl\t(_Z\w+)", function, re.M):
        problem = f"calls the driver's {call[1]}"
    elif spills:
        problem = "spills"
    elif longest < int(macros["ROWS"]) * int(macros.get("SIZE_X", macros.get("VECS", 3))):
        problem = "has no loop that sums a whole tile"
    shown = " ".join(f"{name}={value.replace(' ', '')}" for name, value in macros.items())
    return Finding(f"{prefix} {shown}", longest, spills, problem)


def check(program: str, assembly: str) -> list[Finding]:
    variants = variants_of(program)
    if not variants:
        raise ValueError("the program has no kernels")
    return [inspect(prefix, macros, assembly) for prefix, macros in variants.items()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang", default="clang")
    parser.add_argument("--cpu", action="append", help=f"default: {' and '.join(CPUS)}")
    parser.add_argument("--program", type=Path, help="a file to check in place of the engine's")
    arguments = parser.parse_args()
    failed = False
    print("CPU, multiply-adds, spills and reloads, variant")
    for cpu in arguments.cpu or CPUS:
        program = arguments.program.read_text() if arguments.program else engine_program(cpu)
        for found in check(program, compile_for(cpu, program, arguments.clang)):
            verdict = f"  FAILED: {found.problem}" if found.problem else ""
            print(f"{cpu} {found.multiply_adds:3} {found.spills:3} {found.variant}{verdict}")
            failed |= found.problem is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
