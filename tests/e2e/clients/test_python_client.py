"""The Python package's two clients, each at both of a daemon's ports, beside tritonclient."""

import asyncio
import base64
import inspect
import os
import re
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import inferry
import numpy as np
import pytest
from certificates import Identity
from google.protobuf import descriptor_pb2, descriptor_pool
from harness import PATIENCE_SECONDS, ROOT, SHAPES, UNTIL_FULL, Daemon, litert, noise, wait_until
from inferry._messages import CLASSES
from onnx_builder import OnnxBuilder, assert_close, onnx_runtime
from photo_client import PLAIN, Served, ask, serve
from repositories import write

IMAGE = noise(1, 20, 28, 3)
PROTOCOLS = ("grpc", "http")


class Awaited:
    """An AsyncClient with the methods of a Client."""

    def __init__(self, *arguments, **options):
        self._client, self._runner = inferry.AsyncClient(*arguments, **options), asyncio.Runner()

    def __getattr__(self, name):
        found = getattr(self._client, name)
        return (lambda *a, **k: self._runner.run(found(*a, **k))) if callable(found) else found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._runner:
            self.close()


WAYS = [(kind, protocol) for kind in (inferry.Client, Awaited) for protocol in PROTOCOLS]


def address(daemon, protocol):
    return daemon.url if protocol == "grpc" else daemon.http_url


def refuses(kind, message):
    return pytest.raises(kind, match=re.escape(message))


def assert_classes(outputs, image=IMAGE):
    (expected,) = litert(SHAPES.read_bytes(), [image])
    np.testing.assert_allclose(outputs["classes"], expected, atol=2e-5, strict=True)


def odd_shapes():
    b = OnnxBuilder()
    x, scale = b.input(2, 4), b.input()
    product = b.Mul(x, scale)
    return b.finish(b.ReduceSum(product, keepdims=0), b.Slice(product, [3], [3], [1]), b.Shape(x))


def identity(dtype):
    b = OnnxBuilder()
    return b.finish(b.Identity(b.input(1, "n", dtype=dtype))).SerializeToString()


@pytest.fixture(scope="module")
def served(shared, tmp_path_factory):
    models = {
        "shapes": Served(SHAPES),
        "odd": Served(odd_shapes().SerializeToString()),
        "echo": Served(identity(np.uint8)),
        "ssd": Served(shared / "models/ssd_mobilenet_v1_coco_300_uint8.tflite"),
        "dbnet": Served(
            shared / "models/ppocr_v3_det_dbnet_dynamic.onnx",
            f"{PLAIN} mean: 127.5 std: 127.5 decoder: 'dbnet'",
        ),
    }
    with serve(tmp_path_factory.mktemp("models"), models, config="max_request_mb: 8") as daemon:
        yield daemon


@pytest.fixture(params=WAYS, ids=lambda way: f"{way[0].__name__}-{way[1]}")
def client(request, served):
    kind, protocol = request.param
    with kind(address(served, protocol)) as connected:
        yield connected
        assert connected.protocol == protocol


def test_the_twins_have_the_same_methods():
    def methods(kind):
        public = {name: each for name, each in vars(kind).items() if not name.startswith("_")}
        return {name: inspect.signature(method) for name, method in public.items()}

    assert methods(inferry.Client) == methods(inferry.AsyncClient)


def test_the_message_table_matches_inference_proto(tmp_path):
    flags = ["--include_imports", f"--descriptor_set_out={tmp_path / 'set'}"]
    subprocess.run(["protoc", *flags, "protos/inference.proto"], cwd=ROOT, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        pool.Add(file)
    # The table names a parameter's fields after their Python types.
    renamed = {"int": "int64_param", "str": "string_param", "float": "double_param"}
    renamed["bool"] = "bool_param"
    checked = set()

    def form(field):
        return field.number, field.type, field.is_repeated

    def check(ours, schema):
        checked.add(ours.name)
        for field in ours.fields:
            expected = schema.fields_by_name[renamed.get(field.name, field.name)]
            assert form(field) == form(expected), expected.full_name
            if field.message_type:
                check(field.message_type, expected.message_type)

    for name, kind in CLASSES.items():
        if name.endswith(("Request", "Response")):
            check(kind.DESCRIPTOR, pool.FindMessageTypeByName(f"inference.{name}"))
    assert checked == CLASSES.keys()


def test_infer_converts_and_matches_litert(client):
    for feeds in ({"image": IMAGE}, np.asfortranarray(IMAGE, np.float64), IMAGE.astype(">f4")):
        outputs = client.infer("shapes", feeds, version=1, priority=1, timeout=PATIENCE_SECONDS)
        assert_classes(outputs)
    assert outputs["classes"].flags.writeable and outputs["classes"].flags.aligned
    assert (outputs.version, outputs.parameters["batch_size"]) == ("1", 1)
    assert outputs.parameters["compute_us"] > 0 and outputs.parameters["device"][1:3] == "pu"


def test_scalars_and_empty_outputs_match_onnx_runtime(client):
    feeds = {"input1": 1.5, "input0": noise(2, 4)}
    expected = onnx_runtime(odd_shapes())(noise(2, 4), np.array(1.5, np.float32))
    outputs = client.infer("odd", feeds)
    assert all(isinstance(array, np.ndarray) for array in outputs.values())
    assert_close(outputs.values(), expected)
    total, _, shape = outputs
    assert list(client.infer("odd", feeds, [shape, total])) == [shape, total]
    assert list(client.infer("odd", feeds, total)) == [total]


def test_messages_may_be_larger_than_grpc_s_usual_limit(client):
    data = np.random.default_rng(0).integers(256, size=(1, 5 << 20), dtype=np.uint8)
    assert np.array_equal(*client.infer("echo", data).values(), data)
    with pytest.raises(inferry.ResourceExhaustedError):
        client.infer("echo", np.tile(data, 2))


def test_detect_gives_what_the_photo_route_gives(client, served, shared):
    pets = shared / "images/pets.jpg"
    for model, photo in [
        ("ssd", pets),
        ("dbnet", shared / "images/page_text.png"),
        ("shapes", pets),
    ]:
        answer = ask(served, model, photo.read_bytes())
        found = client.detect(model, photo)
        assert len(found) == answer["count"] > 0
        for name in ("width", "height", "decoder"):
            assert getattr(found, name) == answer[name]
        assert (found.mask_png or b"") == base64.b64decode(answer.get("mask", ""))
        for got, wanted in zip(found, answer["predictions"], strict=True):
            corners = got.corners and list(map(list, got.corners))
            fields = {"label": got.label, "class": got.class_id, "confidence": got.confidence}
            fields |= {**got.box._asdict(), "corners": corners, "area": got.area}
            assert {key: value for key, value in fields.items() if value is not None} == wanted
    found = client.detect("ssd", str(pets))
    assert found[0].label == "dog"
    assert found.parameters["photo_us"] > 0
    assert client.detect("ssd", pets.read_bytes(), max_results=np.int64(1))[:] == found[:1]
    assert not client.detect("ssd", bytearray(pets.read_bytes()), min_confidence=np.float32(1))


def test_metadata_and_readiness(client):
    assert client.models() == ["dbnet", "echo", "odd", "shapes", "ssd"]
    assert client.metadata("shapes") == inferry.ModelMetadata(
        "shapes",
        ("1",),
        "tflite",
        (inferry.TensorSpec("image", np.float32, (-1, -1, -1, 3)),),
        (inferry.TensorSpec("classes", np.float32, (-1, -1, -1, 4)),),
    )
    assert client.is_ready() and client.is_ready("ssd") and client.is_ready("ssd", version=1)
    assert not client.is_ready("absent") and not client.is_ready("ssd", version=2)
    client.wait_until_ready("ssd")
    with refuses(inferry.DeadlineExceededError, "gave up waiting: "):
        client.wait_until_ready("absent", timeout=0.3)


def test_errors_name_their_cause_and_leave_the_client_usable(client, shared):
    invalid, photo = inferry.InvalidArgumentError, shared / "images/pets.jpg"
    for call, kind, message in [
        (lambda: client.infer("a/b c?", IMAGE), inferry.NotFoundError, '"a/b c?"'),
        (lambda: client.infer("shapes", IMAGE, version=7), inferry.NotFoundError, "7"),
        (lambda: client.infer("", IMAGE), invalid, "the first argument is a model's name"),
        (lambda: client.infer("shapes", IMAGE[..., :2]), invalid, "[1,20,28,2]"),
        (lambda: client.infer("shapes", IMAGE[:0]), invalid, "image"),
        (lambda: client.infer("shapes", {}), invalid, "image"),
        (lambda: client.infer("shapes", {"x": IMAGE}), invalid, 'there is no input "x"'),
        (lambda: client.infer("shapes", IMAGE, "absent"), invalid, '"absent"'),
        (lambda: client.infer("shapes", IMAGE, priority=-1), invalid, "priority"),
        (lambda: client.infer("shapes", IMAGE, timeout=0), invalid, "timeout is 0"),
        (lambda: client.infer("echo", [[0.5]]), invalid, '"input0" has type float64 and the value'),
        (lambda: client.detect("odd", photo), invalid, "it cannot take a photo"),
        (lambda: client.detect("ssd", b"not a photo"), invalid, "JPEG"),
        (lambda: client.detect("ssd", IMAGE), invalid, "this is of type ndarray"),
        (lambda: client.detect("ssd", photo, min_confidence=2), invalid, "min_confidence is 2"),
        (lambda: client.detect("ssd", photo, min_confidence=np.nan), invalid, "is nan"),
        (lambda: client.detect("ssd", "absent.jpg"), FileNotFoundError, "absent.jpg"),
    ]:
        with refuses(kind, message):
            call()
    assert_classes(client.infer("shapes", IMAGE))
    client.close()
    with refuses(inferry.InferryError, "the client is closed"):
        client.is_ready()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_either_port_works_under_any_scheme_and_past_a_proxy(served, protocol, monkeypatch):
    for name in ("http_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, served.metrics_url.removesuffix("/metrics"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for form in ("grpc://{}", "http://{}/"):
        with inferry.Client(form.format(address(served, protocol))) as client:
            assert_classes(client.infer("shapes", IMAGE))
            assert client.protocol == protocol


def test_a_wrong_address_or_setting_is_explained(served, tmp_path):
    for url in ("", "ftp://127.0.0.1", "127.0.0.1:port", "http://", "me:secret@127.0.0.1", 8001):
        with refuses(inferry.InvalidArgumentError, "is not an address; write HOST:PORT"):
            inferry.Client(url)
    own, other = Identity(tmp_path, "own"), Identity(tmp_path, "other")
    for url, options, message in [
        ("http://127.0.0.1", {"ca": own.certificate}, "use https://"),
        ("127.0.0.1", {"ca": tmp_path / "absent.crt"}, "absent.crt cannot be used"),
        ("127.0.0.1", {"key": own.key}, "a key needs its certificate"),
        ("127.0.0.1", {"certificate": own.certificate, "key": other.key}, "other.key cannot be"),
        ("127.0.0.1", {"token": "two words"}, "a token is one word"),
    ]:
        with refuses(inferry.InvalidArgumentError, message):
            inferry.Client(url, **options)
    for url in (served.metrics_url.removesuffix("/metrics"), f"{served.http_url}/prefix"):
        with inferry.Client(url) as client, refuses(ConnectionError, "no inference server answers"):
            client.models()


@pytest.mark.parametrize("kind", [inferry.Client, Awaited])
def test_a_daemon_is_awaited_and_found_again_after_a_restart(kind):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with kind(f"127.0.0.1:{port}") as client:
            assert not client.is_ready()
            with refuses(
                inferry.UnavailableError, f"no inference server answers at 127.0.0.1:{port}"
            ):
                client.models()
            reserved.close()
            for _ in range(2):
                ports = ("--grpc-port", port, "--http-port", 0, "--metrics-port", 0)
                with Daemon(SHAPES, ports=ports, wait_for="gRPC on"):
                    client.wait_until_ready("shapes", timeout=PATIENCE_SECONDS)
                    assert_classes(client.infer("shapes", IMAGE))
                with pytest.raises(inferry.UnavailableError):
                    client.infer("shapes", IMAGE)


def test_threads_and_tasks_fill_a_batch_and_what_is_given_up_leaves_the_queue():
    images = [noise(1, 16 + 4 * i, 24, 3, seed=i) for i in range(4)]

    def wait_for_queue(items):
        wait_until(lambda: daemon.metric("inferry_queue_items") == items)

    async def as_tasks(url):
        async with inferry.AsyncClient(url) as client:
            cancelled = asyncio.create_task(client.infer("shapes", IMAGE))
            await asyncio.to_thread(wait_for_queue, 1)
            cancelled.cancel()
            await asyncio.to_thread(wait_for_queue, 0)
            assert cancelled.cancelled()
            return await asyncio.gather(*(client.infer("shapes", image) for image in images))

    with Daemon(SHAPES, "--devices", 0, "--max-batch", len(images), *UNTIL_FULL) as daemon:
        for url in (daemon.url, daemon.http_url):
            with inferry.Client(url) as client, ThreadPoolExecutor(len(images)) as threads:
                answers = list(threads.map(lambda image: client.infer("shapes", image), images))
            for image, outputs in zip(
                images * 2, answers + asyncio.run(as_tasks(url)), strict=True
            ):
                assert_classes(outputs, image)
                assert outputs.parameters["batch_size"] == len(images)
        for kind in (inferry.Client, Awaited):
            with (
                kind(daemon.http_url, timeout=0.3) as client,
                refuses(TimeoutError, "within 0.3 s"),
            ):
                client.infer("shapes", IMAGE)
            wait_for_queue(0)


@pytest.mark.parametrize(("kind", "protocol"), WAYS)
def test_a_silent_port_meets_the_deadline(kind, protocol):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{protocol}://127.0.0.1:{silent.getsockname()[1]}"
        with kind(url) as client, refuses(inferry.DeadlineExceededError, "no answer within 0.2 s"):
            client.infer("shapes", IMAGE, timeout=0.2)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_in_a_burst_each_task_gets_its_own_answer(served, protocol):
    async def burst():
        async with inferry.AsyncClient(address(served, protocol)) as client:
            return await asyncio.gather(*(client.infer("echo", [[n]]) for n in range(120)))

    assert [outputs["Identity0_0"].item() for outputs in asyncio.run(burst())] == [*range(120)]


def test_an_async_client_belongs_to_one_loop(served):
    with Awaited(served.url) as client:
        assert client.is_ready()
        with refuses(inferry.InferryError, "another event loop"):
            asyncio.run(client._client.is_ready())


def test_a_model_that_is_replaced_gets_its_new_types(tmp_path):
    write(tmp_path, {"echo/1/model.onnx": identity(np.uint8)})
    with Daemon(tmp_path) as daemon, ExitStack() as stack:
        clients = [stack.enter_context(kind(address(daemon, each))) for kind, each in WAYS]
        for dtype, value in [(np.uint8, 3), (np.int32, 3), (np.float32, 0.5)]:
            write(tmp_path, {"echo/1/model.onnx": identity(dtype)})
            daemon.client.load_model("echo")
            for client in clients:
                (echoed,) = client.infer("echo", [[value]]).values()
                np.testing.assert_array_equal(echoed, dtype([[value]]), strict=True)


@pytest.fixture
def strict_tls(monkeypatch):
    """As Python has it from 3.13."""
    create = ssl.create_default_context

    def create_strict(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)


@pytest.mark.usefixtures("strict_tls")
def test_tls_client_certificates_and_tokens(tmp_path):
    authority, stranger = Identity(tmp_path, "authority"), Identity(tmp_path, "stranger")
    server, user = (Identity(tmp_path, name, authority) for name in ("server", "user"))
    write(tmp_path, {"tokens": "secret\n", "both.pem": user.key.read_bytes() + user.chain})
    good = {"ca": authority.certificate, "certificate": user.certificate, "key": user.key}
    good["token"] = "secret\n"
    flags = ["--tls-cert", server.certificate, "--tls-key", server.key]
    flags += ["--tls-client-ca", authority.certificate, "--token-file", tmp_path / "tokens"]
    with Daemon(SHAPES, *flags) as daemon:
        for kind, protocol in WAYS:
            url = address(daemon, protocol)
            for scheme, changes in [
                ("", {}),
                ("https://", {"certificate": tmp_path / "both.pem", "key": None}),
            ]:
                with kind(scheme + url, **good | changes) as client:
                    assert_classes(client.infer("shapes", IMAGE))
                    assert client.protocol == protocol
            for changes, error, message in [
                ({"token": None}, inferry.AccessError, "no token"),
                ({"token": "wrong"}, inferry.AccessError, "not valid"),
                ({"ca": stranger.certificate}, inferry.UnavailableError, "CERTIFICATE_VERIFY"),
                ({"ca": None}, inferry.UnavailableError, "CERTIFICATE_VERIFY"),
                ({"certificate": None, "key": None}, inferry.UnavailableError, url),
            ]:
                with kind(url, **good | changes) as client, refuses(error, message):
                    client.infer("shapes", IMAGE)
        with inferry.Client(daemon.http_url) as client, refuses(ConnectionError, "use https"):
            client.models()


def test_a_huge_timeout_is_no_limit(client):
    assert_classes(client.infer("shapes", IMAGE, timeout=sys.maxsize))


FORKING = """
import multiprocessing, sys, inferry, numpy as np
client = inferry.Client(sys.argv[1], timeout=600)
def echoes(number):
    sent = np.full((1, 4), number, np.uint8)
    return np.array_equal(*client.infer("echo", sent).values(), sent)
assert echoes(0)
with multiprocessing.get_context("fork").Pool(4) as pool:
    assert all(pool.map(echoes, range(256), 1))
assert echoes(1)
"""


def test_forked_children_get_their_own_answers_over_http(served):
    environment = {**os.environ, "PYTHONPATH": str(Path(inferry.__file__).parents[1])}
    command = [sys.executable, "-c", FORKING, f"http://{served.http_url}"]
    subprocess.run(command, check=True, env=environment, timeout=PATIENCE_SECONDS)


def test_closing_does_not_pass_for_cancelling():
    async def close_meanwhile(daemon):
        async with inferry.AsyncClient(daemon.url) as client:
            call = asyncio.create_task(client.infer("shapes", IMAGE))
            await asyncio.to_thread(wait_until, lambda: daemon.metric("inferry_queue_items"))
        with refuses(inferry.InferryError, "the client is closed"):
            await call

    with Daemon(SHAPES, *UNTIL_FULL) as daemon:
        asyncio.run(close_meanwhile(daemon))
