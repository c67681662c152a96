"""Sends checked requests to a daemon while its workers are killed and stopped."""

import os
import random
import signal
from collections import Counter
from contextlib import suppress

import numpy as np
from harness import PATIENCE_SECONDS, children_of, is_running, litert
from load import Sender, encode

WINDOW = 16


def strike(daemon, how, struck, dice):
    """Signals a worker, whether it is serving or still starting. Fails if there is none."""
    victims = [pid for pid in children_of(daemon.process.pid) if pid not in struck]
    with suppress(IndexError, ProcessLookupError):
        victim = dice.choice(victims)
        os.kill(victim, how)
        struck.add(victim)
        return True
    return False


def run_chaos(daemon, path, images, requests, kills, stops):
    """Counts what happened. Neighbouring requests differ, so a swapped answer is a wrong one."""
    assert len(images) > 2 * WINDOW
    messages = [encode(daemon, path.stem, image) for image in images]
    expected = [litert(path.read_bytes(), [image])[0].ravel() for image in images]
    outcomes = []

    def check(call, number):
        if call.exception():
            return outcomes.append(f"failed: {call.details()}")
        answer = np.frombuffer(call.result().raw_output_contents[0], np.float32)
        wanted = expected[number % len(images)]
        right = answer.shape == wanted.shape and np.abs(answer - wanted).max() <= 1e-4 * np.ptp(
            wanted
        )
        return outcomes.append("right" if right else "wrong")

    dice = random.Random(0)
    faults = [signal.SIGKILL] * kills + [signal.SIGSTOP] * stops
    dice.shuffle(faults)
    due = sorted(dice.sample(range(requests * 9 // 10), len(faults)), reverse=True)
    struck, sent = set(), 0
    with Sender(daemon.url, WINDOW) as sender:
        # A stopped worker is found out only when it is given a batch.
        while sent < requests or faults or any(map(is_running, struck)):
            assert sent < 100 * requests, "a stopped worker was never replaced"
            if faults and sent >= due[-1] and strike(daemon, faults[-1], struck, dice):
                faults.pop()
                due.pop()
            message = messages[sent % len(images)]
            sender.send(message, lambda call, n=sent: check(call, n), PATIENCE_SECONDS)
            sent += 1

    statistics = daemon.client.get_inference_statistics(path.stem).model_stats[0]
    return {
        "sent": sent,
        "outcomes": dict(Counter(outcomes)),
        "answered_by_daemon": int(daemon.metric("inferry_requests_total")),
        "computed": statistics.inference_count,
        "workers_lost": daemon.log().count("starting another worker"),
        "found_hung": daemon.log().count("did not answer within"),
    }
