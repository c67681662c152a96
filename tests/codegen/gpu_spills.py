"""Compiles the grid kernels for NVIDIA, AMD and Intel with no GPU, and reads what each one needs.

Prints a line for each variant that the models take by default, or with --way in one of the tuner's
other ways. The exit status is 1 if one spills.
"""

import argparse
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
PTXAS = Path(sysconfig.get_path("purelib"), "nvidia/cuda_nvcc/bin/ptxas")
OCLOC = BUILD / "drivers/debian/usr/bin/ocloc"
LIBCLC = Path("/usr/lib/clc")
OPTIONS = ["-cl-std=CL1.2", "-cl-mad-enable", "-w"]
CHIPS = {"nvidia": ["sm_90"], "amd": ["gfx906", "gfx1030"], "intel": ["tgllp", "dg2"]}


@dataclass
class Needs:
    registers: int
    spilled_bytes: int
    local_bytes: int


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode != 0:
        raise RuntimeError(result.stdout + result.stderr)
    return result.stdout + result.stderr


def number(pattern, text, default=None):
    found = re.search(pattern, text)
    return int(found[1] if found or default is None else default)


@cache
def clang_of_libclc():
    owner = output_of("dpkg-query", "--search", LIBCLC / "amdgcn--amdhsa.bc")
    return re.match(r"libclc(-\d+)", owner).expand(r"clang\1")


def assembly(source, target, *flags):
    library = LIBCLC / f"{target}.bc"
    command = [clang_of_libclc(), f"--target={target}", *OPTIONS, "-O3", "-S", "-o", "-", *flags]
    command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
    return output_of(*command, source)


def for_nvidia(source, chip):
    ptx = source.with_suffix(".ptx")
    flags = ["-march=sm_80", "-Xclang", "-target-feature", "-Xclang", "+ptx70"]
    ptx.write_text(assembly(source, "nvptx64--nvidiacl", *flags))
    log = output_of(PTXAS, "--verbose", f"--gpu-name={chip}", ptx, "-o", os.devnull)
    return Needs(
        number(r"Used (\d+) registers", log),
        number(r"(\d+) bytes stack frame", log),
        number(r"(\d+) bytes smem", log, 0),
    )


def for_amd(source, chip):
    # libclc lacks the conversions of halves, and a call would count as a large stack.
    casts = [f"-Dconvert_{to}(x)=__builtin_convertvector(x, {to})" for to in ("half4", "float4")]
    text = assembly(source, "amdgcn--amdhsa", f"-mcpu={chip}", "-nogpulib", *casts)
    return Needs(
        number(r"\.vgpr_count:\s+(\d+)", text),
        number(r"\.private_segment_fixed_size:\s+(\d+)", text),
        number(r"\.group_segment_fixed_size:\s+(\d+)", text),
    )


def for_intel(source, chip):
    libraries = next(OCLOC.parents[1].glob("lib/*/libocloc.so")).parent
    settings = {"cwd": source.parent, "env": {"LD_LIBRARY_PATH": str(libraries)}}
    command = [OCLOC, "compile", "-file", source, "-device", chip, "-options", " ".join(OPTIONS)]
    output_of(*command, "--format", "zebin", "-output_no_suffix", "-output", "zebin", **settings)
    text = source.with_name("zebin").read_bytes().decode("latin-1")
    return Needs(
        number(r"grf_count:\s+(\d+)", text),
        sum(map(int, re.findall(r"usage:\s+\w+_space\s+size:\s+(\d+)", text))),
        number(r"slm_size:\s+(\d+)", text, 0),
    )


def needs_of(maker, chip, text):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.cl")
        source.write_text(text)
        return {"nvidia": for_nvidia, "amd": for_amd, "intel": for_intel}[maker](source, chip)


def programs_for(maker, models, way=0):
    """Their texts, by variant."""
    listing = output_of(BUILD / "release/bin/gpu-programs", maker, str(way), *models)
    return dict(program.split("\n", 1) for program in listing.split("\f")[:-1])


def compile_all(maker, chip, programs):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        needs = pool.map(lambda text: needs_of(maker, chip, text), programs.values())
        return dict(zip(programs, needs, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--makers", nargs="+", choices=CHIPS, default=CHIPS)
    parser.add_argument("--way", type=int, default=0)
    args = parser.parse_args()
    spills = 0
    print("chip     registers  spilled    local  variant")
    for maker in args.makers:
        programs = programs_for(maker, args.models, args.way)
        for chip in CHIPS[maker]:
            for variant, needs in compile_all(maker, chip, programs).items():
                spills += needs.spilled_bytes > 0
                figures = (needs.registers, needs.spilled_bytes, needs.local_bytes)
                print(f"{chip:9}", *(f"{figure:8}" for figure in figures), "", variant)
    return int(spills > 0)


if __name__ == "__main__":
    sys.exit(main())
