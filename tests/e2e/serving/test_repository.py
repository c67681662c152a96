"""Models that come, change and go while the daemon runs."""

import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from harness import UNTIL_FULL, Daemon, make_inputs, noise, wait_until
from load import descriptors, resident_mb
from onnx_builder import onnx_runtime
from repositories import added, adder, heavy, index, write
from tritonclient.utils import InferenceServerException

READY = ("READY", "")
INPUT = noise(1, 1024)


@pytest.mark.parametrize("module", [triton, triton_http])
def test_load_and_unload(tmp_path, module):
    write(tmp_path, {"a.onnx": adder(1), "b/1/model.onnx": adder(2)})
    with Daemon(tmp_path, "--model-control-mode=explicit", "--load-model=a") as daemon:
        client = module.InferenceServerClient(daemon.url if module is triton else daemon.http_url)
        write(tmp_path, {"c.onnx": adder(3)})
        waiting = ("UNAVAILABLE", "not loaded")
        assert index(daemon) == {("a", "1"): READY, ("b", ""): waiting, ("c", ""): waiting}
        client.load_model("c")
        assert added(daemon, "c") == 3
        for name in "ac":
            client.unload_model(name)
        daemon.reload()
        assert index(daemon)["a", ""] == ("UNAVAILABLE", "unloaded")
        assert not any(map(client.is_model_ready, "abc"))
        assert client.is_server_ready()
        wait_until(lambda: daemon.metric("inferry_device_memory_bytes") == 0)
        client.load_model("a")
        assert added(daemon, "a") == 1
        with pytest.raises(InferenceServerException, match=r'failed to load model "d".*no such'):
            client.load_model("d")


def test_sighup_takes_up_what_is_new_changed_and_gone(tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    with Daemon(folder) as daemon:
        write(folder, {"a.onnx": adder(1), "b.onnx": adder(2), "c.onnx": adder(3)})
        daemon.reload()
        write(folder, {"a.onnx": adder(4), "c/1/model.onnx": adder(5)})
        (folder / "b.onnx").unlink()
        daemon.reload()
        assert (added(daemon, "a"), added(daemon, "c")) == (4, 3)
        assert "would both be served" in index(daemon)["c", ""][1]
        assert {
            s.labels["model"] for s in daemon.samples() if s.name == "inferry_model_info"
        } == set("ac")
        folder.rename(tmp_path / "unmounted")
        daemon.reload()
        assert added(daemon, "a") == 4


def test_a_broken_new_version_leaves_the_old_one_serving_also_after_a_restart(tmp_path):
    write(tmp_path, {"m/1/model.onnx": adder(1)})
    with Daemon(tmp_path) as daemon:
        for path, contents in [
            ("2/model.onnx", "junk"),
            ("1/model.onnx", ""),
            ("config.pbtxt", "{"),
        ]:
            write(tmp_path / "m", {path: contents})
            with pytest.raises(InferenceServerException, match="failed to load"):
                daemon.client.load_model("m")
            assert added(daemon, "m") == 1
        shutil.rmtree(tmp_path / "m/1")
        write(tmp_path / "m", {"config.pbtxt": ""})
        daemon.reload()
        assert added(daemon, "m") == 1
    write(tmp_path, {"m/1/model.onnx": adder(1)})
    with Daemon(tmp_path) as daemon:
        assert added(daemon, "m") == 1
        assert index(daemon)["m", "2"][0] == "UNAVAILABLE"
        write(tmp_path, {"m/2/model.onnx": adder(2)})
        daemon.client.load_model("m")
        assert (added(daemon, "m"), index(daemon)) == (2, {("m", "2"): READY})


def test_a_failed_load_never_goes_back_and_leaves_no_trace(tmp_path):
    write(tmp_path, {"m/1/model.onnx": adder(1), "m/2/model.onnx": adder(2)})
    with Daemon(tmp_path) as daemon:

        def fail_to_load(config=None):
            with pytest.raises(InferenceServerException, match="failed to load"):
                daemon.client.load_model("m", config=config)

        daemon.client.load_model("m", config='{"version_policy": {"all": {}}}')
        fail_to_load('{"version_policy": {"specific": {"versions": [9]}}}')
        assert daemon.client.get_model_metadata("m").versions == ["1", "2"]
        shutil.rmtree(tmp_path / "m/2")
        write(tmp_path, {"m/3/model.onnx": "junk"})
        fail_to_load()
        assert added(daemon, "m") == 2
        daemon.client.unload_model("m")
        fail_to_load("{")
        daemon.reload()
        assert not daemon.client.is_model_ready("m")


def test_a_folder_with_only_broken_models_can_be_mended(tmp_path):
    with Daemon(write(tmp_path, {"m.onnx": "junk"}), wait_for="mend the repository") as daemon:
        assert daemon.http("GET", "/v2/health/ready")[0] == 400
        write(tmp_path, {"m.onnx": adder(1)})
        daemon.reload()
        assert daemon.client.is_server_ready()


@pytest.mark.parametrize("letter", "x%")
def test_a_reason_too_long_for_grpc_is_cut_and_keeps_its_code(tmp_path, letter):
    files = {"m/1/model.onnx": adder(1), "m/config.pbtxt": f'max_batch_size: "{letter * 20_000}"'}
    with Daemon(write(tmp_path, files), wait_for="mend the repository") as daemon:
        with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*config\.pbtxt:1:"):
            daemon.client.load_model("m")
        with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*config\.pbtxt:1:"):
            daemon.client.infer("m", [])


def test_the_old_version_answers_the_requests_that_it_has(tmp_path):
    write(tmp_path, {"m/1/model.onnx": adder(1)})
    with Daemon(tmp_path, *UNTIL_FULL) as daemon, ThreadPoolExecutor() as pool:
        waiting = pool.submit(added, daemon, "m")
        wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
        write(tmp_path, {"m/2/model.onnx": adder(2)})
        daemon.client.load_model("m")
        assert waiting.result() == 1
        assert index(daemon) == {("m", "2"): READY}


def test_the_watch_waits_for_a_copy_to_end(tmp_path):
    flags = ("--model-control-mode", "poll", "--repository-poll-secs", 0.02)
    with Daemon(tmp_path, *flags) as daemon:
        with (tmp_path / "slow.onnx").open("wb", buffering=0) as copy:
            copy.write(adder(1)[:30])
            for name in ("x", "y"):
                write(tmp_path, {f"{name}/1/model.onnx": adder(2)})
                wait_until(lambda name=name: daemon.client.is_model_ready(name))
            copy.write(adder(1)[30:])
        wait_until(lambda: daemon.client.is_model_ready("slow"))
        assert "model slow cannot" not in daemon.log()
        write(tmp_path, {"x/2/model.onnx": adder(3), "bad.onnx": "junk"})
        wait_until(lambda: added(daemon, "x") == 3)
        shutil.rmtree(tmp_path / "y")
        wait_until(lambda: not daemon.client.is_model_ready("y"))
        daemon.wait_for_log("model bad cannot")
        time.sleep(0.2)
        assert daemon.log().count("model bad cannot") == 1


def test_a_load_past_the_memory_budget_is_refused_with_the_figures(tmp_path):
    # Whole numbers get the same kernel, and so take the same memory, on every CPU.
    a, b = (heavy(seed, transform=np.sign) for seed in (1, 2))
    write(tmp_path, {"a.onnx": a, "b.onnx": b, "c.onnx": adder(1)})
    with Daemon(tmp_path, "--memory-budget-mb", 6) as daemon:
        status, reply = daemon.http("POST", "/v2/repository/models/b/load")
        assert status == 507
        assert (
            "needs 4.0 MiB, 4.0 MiB are in use, and the memory budget is 6.0 MiB" in reply["error"]
        )
        assert added(daemon, "c") == 1
        daemon.client.unload_model("a")
        daemon.client.load_model("b")
        assert daemon.client.is_model_ready("b")


@contextmanager
def checked_load(daemon, check):
    """Two clients on each port send until it is left. It counts each version's answers."""
    is_over = threading.Event()
    versions = Counter()

    def send(module):
        url = daemon.url if module is triton else daemon.http_url
        with module.InferenceServerClient(url) as client:
            while not is_over.wait(0.002):
                result = client.infer("m", make_inputs({"input0": INPUT}, module))
                reply = result.get_response()
                version = int(reply.model_version if module is triton else reply["model_version"])
                check(version, result.as_numpy("MatMul0_0"))
                versions[version] += 1

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(send, module) for module in (triton, triton_http) * 2]
        try:
            yield versions, lambda: any(client.done() for client in clients)
        finally:
            is_over.set()
            for client in clients:
                client.result()


def test_100_swaps_under_load_fail_no_request_and_leave_no_memory(tmp_path):
    models = [heavy(seed) for seed in range(3)]
    expected = [onnx_runtime(model)(INPUT)[0] for model in models]

    def check(version, output):
        np.testing.assert_allclose(output, expected[version % 3], atol=1e-4)

    def swap(versions):
        with checked_load(daemon, check) as (answers, has_failed):
            for version in versions:
                write(tmp_path, {f"m/{version}/model.onnx": models[version % 3]})
                shutil.rmtree(tmp_path / f"m/{version - 1}")
                daemon.client.load_model("m")
                wait_until(lambda version=version: answers[version] or has_failed())
        pids = [daemon.process.pid, *daemon.workers().values()]
        print(answers.total(), "answers; MB:", [round(resident_mb(pid), 1) for pid in pids])
        return np.array([[resident_mb(pid), descriptors(pid)] for pid in pids])

    write(tmp_path, {"m/1/model.onnx": models[1]})
    with Daemon(tmp_path, "--split-cpu", 2) as daemon:
        before = swap(range(2, 7))
        after = swap(range(7, 107))
        # Keeping each version would add 400 MB and 100 descriptors.
        assert (after - before < [8, 8]).all()
        assert daemon.metric("inferry_requests_total") == daemon.metric(
            "inferry_requests_total", code="OK"
        )
        assert daemon.metric("inferry_worker_restarts_total") == 0
        wait_until(lambda: daemon.metric("inferry_model_info") == 1)
        assert daemon.metric("inferry_device_memory_bytes") < 2 * (5 << 20)
