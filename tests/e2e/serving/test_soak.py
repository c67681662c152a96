"""The soak in short, and that it can fail. soak.py runs it for as long as is wanted."""

from collections import Counter

from load import Footprint
from soak import Report, run_soak
from soak_clients import GIVEN_UP, RIGHT


def test_a_short_soak(tmp_path):
    report = run_soak(tmp_path, seconds=12, seed=0, rate=200, fault_seconds=1)
    assert not report.failures(), report
    for way in ("gRPC", "stream", "HTTP"):
        assert report.outcomes[way, RIGHT] > 0
    assert report.events["reloads"] > 0 and report.events["restarts"] > 0


def test_growth_after_the_warm_up_and_any_other_outcome_are_failures():
    warming = [Footprint(min(20 + i, 50), 30, 9, 400) for i in range(100)]
    leaking = [Footprint(50 + i / 10, 30 + i // 5, 9, 400) for i in range(100)]
    outcomes = Counter({("HTTP", RIGHT): 9, ("HTTP", GIVEN_UP): 1, ("gRPC", "lost"): 1})
    report = Report(outcomes, samples={"daemon": warming, "worker": leaking})
    assert report.failures() == [
        "1 over gRPC: lost",
        "the worker's resident_mb grew from 54.1 to 59.2",
        "the worker's descriptors grew from 38.0 to 48.0",
    ]
