"""Batches reach a device that copies while it computes the one before."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import SHAPES, Daemon, litert, noise, parameters_of, wait_until

AHEAD = "uploaded ahead of its turn"


def serve(tmp_path, transfer):
    (tmp_path / "config").write_text(f"log_level: debug max_batch_size: 1 transfer: {transfer}")
    return Daemon(SHAPES, "--config", tmp_path / "config")


def make_round(server):
    """Sends several sizes at once, so that a slot's old contents would show."""
    images = [noise(1, 160 + 32 * (seed % 3), 192, 3, seed=seed) for seed in range(8)]
    answers = [litert(SHAPES.read_bytes(), [image])[0] for image in images]

    def send():
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda image: server.request("shapes", image), images * 4))
        for result, answer in zip(results, answers * 4, strict=True):
            np.testing.assert_allclose(result.as_numpy("classes"), answer, atol=2e-5)
        return [parameters_of(result) for result in results]

    return send


def test_the_next_batch_is_uploaded_while_this_one_runs(tmp_path):
    with serve(tmp_path, "copy") as server:
        send = make_round(server)
        times = []
        wait_until(lambda: times.extend(send()) or server.log().count(AHEAD) >= 10)
        assert all(t["h2d_us"] > 0 for t in times)
        assert all(t["compute_us"] + t["d2h_us"] <= t["worker_us"] for t in times)
        assert server.metric("inferry_worker_restarts_total") == 0


def test_a_device_that_maps_uploads_nothing(tmp_path):
    with serve(tmp_path, "map") as server:
        make_round(server)()
        assert AHEAD not in server.log()
