"""The kernels' unit tests on drivers other than the system's PoCL."""

import re

import pytest
from harness import run

# Oclgrind 21.10 lacks instructions that LLVM 14 makes when it inlines or optimises.
PLAIN_BUILD = "-cl-opt-disable -Dalways_inline=unused"


def run_kernel_tests(driver, names, **environment):
    result = run(
        "engine-tests", f"--gtest_filter={names}", OCL_ICD_VENDORS=str(driver), **environment
    )
    assert re.search(r"Running [1-9]", result.stdout)
    return result


def under_oclgrind(icd, names, options="", tracks_values=True):
    result = run_kernel_tests(
        icd("oclgrind"),
        names,
        OCLGRIND_BUILD_OPTIONS=f"{PLAIN_BUILD} {options}".strip(),
        OCLGRIND_CHECK_API="1",
        OCLGRIND_DATA_RACES="1",
        OCLGRIND_UNINITIALIZED=str(int(tracks_values)),
        OCLGRIND_MAX_ERRORS="5",
    )
    return result, re.sub(r"\d+ warnings? generated\.\n", "", result.stderr)


@pytest.mark.parametrize(
    "names",
    [
        "*.Small*/Portable",
        "*.Dynamic*/Portable",
        "*.Small*/Images",
        "*.Small*/Card-*InEveryWay*",
        pytest.param("*.Small*InEveryWay/Card", marks=pytest.mark.drivers),
        pytest.param("*.Small*/Tiny", marks=pytest.mark.drivers),
    ],
)
def test_oclgrind_sees_no_bad_access(icd, names):
    # It does not follow values through images, and takes all that are read from one as unwritten.
    # Following them through the CPU's dynamic layers crashes it.
    tracks_values = not re.search("Images|Dynamic", names)
    result, reports = under_oclgrind(icd, names, tracks_values=tracks_values)
    assert reports == ""
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("-Dbarrier(flags)=", "data race"),
        ("-Dvstore4(value,i,to)=vstore4(value,1<<20,to)", "Invalid write"),
        ("-Dbarrier(flags)=;if(get_local_id(0)>0)return", "uninitialized value"),
    ],
)
def test_oclgrind_would_see_one(icd, fault, report):
    tracks_values = "uninitialized" in report
    assert report in under_oclgrind(icd, "*.SmallQuantizedLayers/Card", fault, tracks_values)[1]


@pytest.mark.parametrize(
    "names",
    [
        "*.SmallNetworks*/Images:*.LongFolds/Tiny:*.SmallOthers/Tiny:*.SmallQuantizedLayers/Tiny",
        pytest.param("Grid/*/Images", marks=pytest.mark.drivers),
    ],
)
def test_grid_kernels_on_rusticl(icd, names):
    result = run_kernel_tests(icd("rusticl"), names, RUSTICL_ENABLE="llvmpipe")
    assert result.returncode == 0, result.stdout
