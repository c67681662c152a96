"""The files in deploy/fleet: HAProxy for real, and the rest by schemas and by their arguments."""

import csv
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from queue import Queue

import kubernetes_validate
import numpy as np
import pytest
import tritonclient.grpc as over_grpc
import tritonclient.http as over_http
import yaml
from harness import (
    PATIENCE_SECONDS,
    ROOT,
    SHAPES,
    UNTIL_FULL,
    Daemon,
    assert_right,
    get,
    make_inputs,
    noise,
    substitute,
    wait_until,
)
from repositories import adder, write
from tritonclient.utils import InferenceServerException

FLEET = ROOT / "deploy/fleet"
# Without what needs root and the user that Debian's package makes.
HAPROXY_CONFIG = re.sub(r"(?m)^ +(user|group|chroot) .*\n", "", (FLEET / "haproxy.cfg").read_text())
DOCKERFILE = (FLEET / "Dockerfile").read_text().replace("\\\n", " ")
SCHEMA = (ROOT / "protos/config.proto").read_text()
MANUAL = (ROOT / "docs/operations.md").read_text()
CLIENTS = {"grpc": over_grpc, "http": over_http}

# In floats. The first is a 300x300 image, which fits HAProxy's buffer; the second does not.
IMAGE, HUGE = 270_000, 3_000_000

# The oldest release for which the manifests are meant.
KUBERNETES = "1.31"


class Shelf:
    """HAProxy before two daemons, and a third board that is off."""

    def __init__(self, stack, haproxy, folder, *flags_of_boards):
        self._stack = stack
        # Each board adds another amount, so that an answer tells where it came from.
        self._arguments = [
            # On an address of its own, no client takes a board's ports while it restarts.
            (
                write(folder / f"pi{n}", {"m.onnx": adder(n, ("n", "w"))}),
                *flags,
                "--listen",
                f"127.0.0.1{n}",
            )
            for n, flags in enumerate(flags_of_boards, 1)
        ]
        self.boards = [stack.enter_context(Daemon(*each)) for each in self._arguments]
        off = stack.enter_context(socket.socket())
        off.bind(("127.0.0.1", 0))
        changes = {"192.168.1.13:8000": address_of(off), "192.168.1.13:8001": address_of(off)}
        for n, board in enumerate(self.boards, 1):
            changes |= {f"192.168.1.1{n}:8000": board.http_url, f"192.168.1.1{n}:8001": board.url}

        binds = {"http": ":8000", "grpc": ":8001", "status": "127.0.0.1:8404"}
        ports = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in binds
        }
        changes |= {f"bind {binds[name]}": f"bind fd@{ports[name].fileno()}" for name in binds}
        self.urls = {name: address_of(port) for name, port in ports.items()}
        config = substitute(HAPROXY_CONFIG, changes)
        addresses = re.findall(r"(?m)^\s*(?:server \S+|bind) (\S+)", config)
        assert all(address.startswith(("127.0.0.", "fd@")) for address in addresses)
        write(folder, {"haproxy.cfg": config})
        self._process = subprocess.Popen(
            [haproxy, "-db", "-f", folder / "haproxy.cfg"],
            pass_fds=[port.fileno() for port in ports.values()],
        )
        stack.enter_context(self._process)
        stack.callback(self._process.kill)
        for port in ports.values():
            port.close()
        self.wait_for_boards("pi1", "pi2")

    def wait_for_boards(self, *names):
        """Until both backends use just these."""

        def in_use():
            time.sleep(0.05)
            rows = csv.DictReader(get(self.urls["status"], "/;csv")[1].splitlines())
            return {
                (row["# pxname"], row["svname"])
                for row in rows
                if row["svname"].startswith("pi") and row["status"].startswith("UP")
            }

        wait_until(lambda: in_use() == {(backend, name) for backend in CLIENTS for name in names})

    def restart(self, index):
        old = self.boards[index]
        old.process.terminate()
        assert old.process.wait(PATIENCE_SECONDS) == 0
        grpc_port, http_port = (url.split(":")[1] for url in (old.url, old.http_url))
        ports = ("--grpc-port", grpc_port, "--http-port", http_port, "--metrics-port", 0)
        self.boards[index] = self._stack.enter_context(Daemon(*self._arguments[index], ports=ports))
        self.wait_for_boards("pi1", "pi2")

    @contextmanager
    def client(self, protocol, **options):
        """One connection."""
        if protocol == "http":
            options |= {"connection_timeout": PATIENCE_SECONDS, "network_timeout": PATIENCE_SECONDS}
        client = CLIENTS[protocol].InferenceServerClient(self.urls[protocol], **options)
        with closing(client):
            yield client

    def ask(self, protocol, size):
        with self.client(protocol) as client:
            return ask(client, protocol, size)


def address_of(port):
    return "{}:{}".format(*port.getsockname())


def board_of(result, row):
    """The number of the board that answered, if the answer is right."""
    answer = result.as_numpy("Add0_0")
    board = round(float(answer[0, 0] - row[0, 0]))
    assert np.array_equal(answer, row + np.float32(board))
    return board


def ask(client, protocol, size):
    row = noise(1, size, seed=None)
    return board_of(client.infer("m", make_inputs({"input0": row}, CLIENTS[protocol])), row)


@pytest.fixture(scope="module")
def shelf(haproxy, tmp_path_factory):
    """Its daemons have the delay that the config asks for."""
    delay = re.search(r"(--shutdown-delay) (\d+)", HAPROXY_CONFIG).groups()
    with ExitStack() as stack:
        shelf = Shelf(stack, haproxy, tmp_path_factory.mktemp("shelf"), delay, delay)
        yield shelf
        for board in shelf.boards:
            board.process.terminate()  # Their delays pass together.


@pytest.fixture
def stuck_shelf(haproxy, tmp_path):
    """Its first board holds a request back, and refuses any more."""
    write(tmp_path, {"config": "max_queue_items: 1"})
    with ExitStack() as stack:
        yield Shelf(stack, haproxy, tmp_path, ("--config", tmp_path / "config", *UNTIL_FULL), ())


def test_haproxy_accepts_the_config_with_no_warning(haproxy, tmp_path):
    write(tmp_path, {"haproxy.cfg": HAPROXY_CONFIG})
    subprocess.run([haproxy, "-c", "-dW", "-f", tmp_path / "haproxy.cfg"], check=True)


@pytest.mark.parametrize("size", [4, IMAGE, HUGE])
@pytest.mark.parametrize("protocol", CLIENTS)
def test_the_requests_of_one_connection_are_spread_over_the_boards(shelf, protocol, size):
    with shelf.client(protocol) as client:
        assert {ask(client, protocol, size) for _ in range(6)} == {1, 2}


def test_a_stream_is_answered_as_it_goes_by_one_board(shelf):
    answers, boards = Queue(), set()
    with shelf.client("grpc") as client:
        client.start_stream(lambda result, error: answers.put((result, error)))
        for size in (4, IMAGE, HUGE, 4):
            row = noise(1, size)
            client.async_stream_infer("m", make_inputs({"input0": row}))
            result, error = answers.get(timeout=PATIENCE_SECONDS)
            assert error is None
            boards.add(board_of(result, row))
    assert len(boards) == 1


@pytest.mark.parametrize("protocol", CLIENTS)
def test_errors_and_the_index_pass_but_loading_and_unloading_do_not(shelf, protocol):
    with shelf.client(protocol) as client:
        with pytest.raises(InferenceServerException, match=r"404|NOT_FOUND"):
            client.get_model_metadata("absent")
        assert client.get_model_repository_index()
        for call in (client.load_model, client.unload_model):
            with pytest.raises(InferenceServerException, match=r"403|PERMISSION_DENIED"):
                call("m")
    assert all(board.client.is_model_ready("m") for board in shelf.boards)


def test_a_rolling_restart_fails_no_request(shelf):
    is_over = threading.Event()

    def keep_asking(protocol, size):
        with shelf.client(protocol) as client:
            while not is_over.wait(0.01):
                ask(client, protocol, size)

    with ThreadPoolExecutor(4) as pool:
        # No retry could save a huge request, so those rest on the readiness check alone.
        clients = [pool.submit(keep_asking, name, size) for name in CLIENTS for size in (4, HUGE)]

        def is_answering(board):
            assert not [client.result() for client in clients if client.done()]
            time.sleep(0.05)
            return board.metric("inferry_requests_total", code="OK") > 8

        try:
            for index in range(2):
                shelf.restart(index)
                wait_until(lambda index=index: is_answering(shelf.boards[index]))
        finally:
            is_over.set()
        for client in clients:
            client.result()


def hold_one(shelf, pool, protocol):
    """A request that waits in the first board's queue."""

    def is_held():
        call = pool.submit(shelf.ask, protocol, IMAGE)
        wait_until(lambda: call.done() or shelf.boards[0].metric("inferry_queue_items"))
        if not call.done():
            return call
        assert call.result() == 2

    return wait_until(is_held)


@pytest.mark.parametrize("protocol", CLIENTS)
def test_a_request_outlives_the_daemon_that_had_it(stuck_shelf, protocol):
    with ThreadPoolExecutor(1) as pool:
        call = hold_one(stuck_shelf, pool, protocol)
        stuck_shelf.boards[0].process.kill()
        assert call.result() == 2


@pytest.mark.parametrize("protocol", CLIENTS)
def test_a_request_that_finds_a_full_queue_goes_to_another_board(stuck_shelf, protocol):
    """By HAProxy's retry for HTTP, and by the client's in the manual for gRPC."""
    full = stuck_shelf.boards[0]
    inputs = make_inputs({"input0": noise(1, 4)})
    held = full.client.async_infer("m", inputs, lambda result, error: None)
    wait_until(lambda: full.metric("inferry_queue_items"))
    options = {}
    if protocol == "grpc":
        manual = {}
        exec(re.search(r"(?s)```python\n(.*?)\nclient =", MANUAL)[1], manual)
        options = {"channel_args": manual["options"]}
    with stuck_shelf.client(protocol, **options) as client:
        assert {ask(client, protocol, IMAGE) for _ in range(6)} == {2}
    assert full.metric("inferry_queue_full_total") > 0
    held.cancel()


def test_a_cancelled_call_leaves_its_board_s_queue(stuck_shelf):
    first, second = stuck_shelf.boards
    second.process.terminate()
    assert second.process.wait(PATIENCE_SECONDS) == 0
    stuck_shelf.wait_for_boards("pi1")
    with stuck_shelf.client("grpc") as client:
        inputs = make_inputs({"input0": noise(1, 4)})
        call = client.async_infer("m", inputs, lambda result, error: None)
        wait_until(lambda: first.metric("inferry_queue_items"))
        call.cancel()
        wait_until(lambda: first.metric("inferry_requests_total"))
    assert first.metric("inferry_requests_total", code="CANCELLED") == 1


def documents(path):
    return list(yaml.safe_load_all((FLEET / path).read_text()))


def instruction(name):
    """The rest of the Dockerfile's last line that starts so."""
    return re.findall(rf"(?m)^{name} (.*)", DOCKERFILE)[-1]


def of_kind(kind):
    return [each for each in documents("kubernetes/inferry.yaml") if each["kind"] == kind]


def default_of(key):
    return int(re.search(rf" {key} = \d+ \[default = (\d+)", SCHEMA)[1])


(DEPLOYMENT,) = of_kind("Deployment")
(RUNTIME,) = documents("kserve/runtime.yaml")
(EXAMPLE,) = documents("kserve/example.yaml")


@contextmanager
def container(arguments, models, folder):
    """The daemon with a container's arguments, but on loopback and free ports, and with no delay.

    Also gives the address that stands for each of the container's ports.
    """
    flags = dict(each.split("=") for each in arguments if "=" in each)
    assert flags["--listen"] == "0.0.0.0"
    shutil.copy(SHAPES, folder)
    changes = {"0.0.0.0": "127.0.0.1", models: str(folder)}
    if "--token-file" in flags:
        changes[flags["--token-file"]] = str(write(folder, {"tokens": "secret"}) / "tokens")
    line = re.sub(r"(-port|-delay)=\d+", r"\1=0", substitute("\n".join(arguments), changes))
    ports = ("--grpc-port", "--http-port", "--metrics-port")
    rest = tuple(f"{port}=0" for port in ports if port not in flags)
    with Daemon(*line.split("\n"), ports=rest) as daemon:
        image = noise(1, 16, 16, 3)
        inputs, token = make_inputs({"image": image}), {"authorization": "Bearer secret"}
        assert_right(daemon.client.infer("shapes", inputs, headers=token), image)
        addresses = (daemon.url, daemon.http_url, daemon.metrics_url.split("/")[2])
        yield {
            int(flags.get(port) or default_of(port[2:].replace("-", "_"))): address
            for port, address in zip(ports, addresses, strict=True)
        }


def test_the_image_s_command_serves_and_passes_its_health_check(tmp_path):
    source, models = instruction("COPY").split()
    assert SHAPES in ROOT.glob(source)
    with container(json.loads(instruction("CMD")), models.rstrip("/"), tmp_path) as addresses:
        assert set(map(int, instruction("EXPOSE").split())) == addresses.keys()
        check = instruction("HEALTHCHECK").split("CMD")[1]
        command = json.loads(substitute(check, {"127.0.0.1:8000": addresses[8000]}))
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    (tmp_path / "shapes.tflite").write_text("broken")
    with Daemon(tmp_path, wait_for="no model could be loaded") as daemon:
        command = json.loads(substitute(check, {"127.0.0.1:8000": daemon.http_url}))
        assert subprocess.run(command).returncode == 22  # curl's status for an HTTP error.


@pytest.mark.parametrize(
    ("spec", "pod", "models"),
    [
        (DEPLOYMENT["spec"]["template"]["spec"],) * 2 + ("/var/lib/inferry/models",),
        (RUNTIME["spec"], EXAMPLE["spec"]["predictor"], "/mnt/models"),
    ],
    ids=["deployment", "kserve"],
)
def test_a_pod_s_arguments_serve_and_pass_its_probes(spec, pod, models, tmp_path):
    (main,) = spec["containers"]
    named = {port["name"]: port["containerPort"] for port in main.get("ports", [])}
    probes = [value["httpGet"] for key, value in main.items() if key.endswith("Probe")]
    assert len(probes) >= 2
    with container(main["args"], models, tmp_path) as addresses:
        assert set(named.values()) <= addresses.keys()
        assert get(addresses[named.get("http", 8080)], "/v2/models/shapes")[0] == 401
        for probe in probes:
            assert get(addresses[named.get(probe["port"], probe["port"])], probe["path"])[0] == 200
        notes = spec.get("annotations") or DEPLOYMENT["spec"]["template"]["metadata"]["annotations"]
        (port,) = (int(value) for key, value in notes.items() if key.endswith("/port"))
        assert "inferry_build_info" in get(addresses[port], "/metrics")[1]

    delay = int(re.search(r"--shutdown-delay=(\d+)", " ".join(main["args"]))[1])
    assert pod["terminationGracePeriodSeconds"] > delay + default_of("shutdown_grace_seconds")
    user = (spec.get("securityContext", {}) | main["securityContext"])["runAsUser"]
    assert user == int(instruction("USER").split(":")[0]) > 0
    cache = instruction("ENV").removeprefix("CACHE_DIRECTORY=")
    tokens = re.search(r"--token-file=(\S+)/tokens", " ".join(main["args"]))[1]
    assert {mount["mountPath"] for mount in main["volumeMounts"]} == {cache, "/tmp", tokens}


def test_the_manifests_fit_the_schemas_of_kubernetes_and_each_other():
    for manifest in documents("kubernetes/inferry.yaml"):
        kubernetes_validate.validate(manifest, KUBERNETES, strict=True)
    pod = DEPLOYMENT["spec"]["template"]
    ports = {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}
    for service in of_kind("Service"):
        assert service["spec"]["selector"] == pod["metadata"]["labels"]
        assert all(ports[port["targetPort"]] == port["port"] for port in service["spec"]["ports"])
    for owner in (DEPLOYMENT, *of_kind("PodDisruptionBudget")):
        assert owner["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    (scaler,) = of_kind("HorizontalPodAutoscaler")
    assert scaler["spec"]["scaleTargetRef"]["name"] == DEPLOYMENT["metadata"]["name"]


def test_the_kserve_files_fit_its_types_and_each_other():
    checker = Path(__file__).parents[1] / "support/kserve_types.py"
    files = [FLEET / "kserve/runtime.yaml", FLEET / "kserve/example.yaml"]
    subprocess.run([sys.executable, checker, *files], check=True)
    spec, model = RUNTIME["spec"], EXAMPLE["spec"]["predictor"]["model"]
    pod = {key: spec[key] for key in ("containers", "volumes")}
    kubernetes_validate.validate(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": pod},
        KUBERNETES,
        strict=True,
    )
    assert model["runtime"] == RUNTIME["metadata"]["name"]
    assert model["protocolVersion"] in spec["protocolVersions"]
    assert model["modelFormat"]["name"] in [each["name"] for each in spec["supportedModelFormats"]]


def test_compose_accepts_its_file_and_the_services_find_each_other(docker_compose):
    command = [docker_compose, "--file", FLEET / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, env={}))["services"]
    files = {
        name: {v["target"]: Path(v["source"]) for v in service["volumes"] if v["type"] == "bind"}
        for name, service in services.items()
    }
    assert all(path.exists() for mounts in files.values() for path in mounts.values())
    assert {port["host_ip"] for each in services.values() for port in each["ports"]} == {
        "127.0.0.1"
    }
    build = services["inferry"]["build"]
    assert (Path(build["context"]), ROOT / build["dockerfile"]) == (ROOT, FLEET / "Dockerfile")

    def read(service, path):
        return yaml.safe_load(files[service][path].read_text())

    config = read("prometheus", "/etc/prometheus/prometheus.yml")
    assert read("prometheus", f"/etc/prometheus/{config['rule_files'][0]}")["groups"]
    (targets,) = config["scrape_configs"][0]["file_sd_configs"][0]["files"]
    assert read("prometheus", f"/etc/prometheus/{targets}") == [
        {"targets": [f"inferry:{default_of('metrics_port')}"]}
    ]
    (source,) = read("grafana", "/etc/grafana/provisioning/datasources/inferry.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]
    (provider,) = read("grafana", "/etc/grafana/provisioning/dashboards/inferry.yml")["providers"]
    assert read("grafana", f"{provider['options']['path']}/inferry.json")["panels"]

    with Daemon(files["inferry"][json.loads(instruction("CMD"))[-1]]) as daemon:
        models = daemon.client.get_model_repository_index().models
        assert [(model.name, model.state) for model in models] == [("shapes", "READY")]
