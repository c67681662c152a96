"""Measures a camera beside bulk work, and the memory that peaks and idle models hold.

Usage: build/venv/bin/python tests/bench/sharing.py turns | memory | together CGROUP [SECONDS]

`together` runs all loads at once, with the daemon in a cgroup whose memory limit you have set.
"""

import io
import json
import re
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e/support"))

import grpc
import numpy as np
from common import print_header, print_row
from harness import BIN, SHARED, SSD, Daemon, noise
from load import encode, open_channel
from memory import megabytes
from photo_client import Served, serve
from PIL import Image

MODELS = SHARED / "models"
DBNET = MODELS / "ppocr_v3_det_dbnet_dynamic.onnx"
DEEPLAB = MODELS / "deeplabv3_257_f32.tflite"
SMALL_MODELS = [
    "mobilenet_v1_025_224_f32.tflite",
    "mobilenet_v2_100_224_int8.tflite",
    "ssd_mobilenet_v1_coco_300_uint8.tflite",
    "yolox_nano_coco_416.onnx",
]
SCALED = "channels: rgb  mean: 127.5  std: 127.5"
SERVED = {
    "camera": Served(MODELS / f"{SSD}.tflite", SCALED + '  decoder: "ssd"'),
    "photos": Served(MODELS / SMALL_MODELS[0], SCALED + '  decoder: "classes"'),
    "pages": Served(DBNET),
    "deeplab": Served(DEEPLAB),
}
INFER = "/inference.GRPCInferenceService/ModelInfer"
Load = Callable[[], str]  # Makes one call, and says how it ended.


def jpeg(width: int, height: int, **options: object) -> bytes:
    file = io.BytesIO()
    Image.open(SHARED / "images/pets.jpg").resize((width, height)).save(file, "JPEG", **options)
    return file.getvalue()


def reason(text: str) -> str:
    return re.sub(r"\d[\d.]*", "N", text)[:110]


def photo(daemon: Daemon, model: str, body: bytes) -> Load:
    def call() -> str:
        with closing(HTTPConnection(daemon.http_url)) as connection:
            connection.request("POST", f"/v1/vision/custom/{model}", body)
            return reason(json.load(connection.getresponse()).get("error", "answered"))

    return call


def tensor(daemon: Daemon, model: str, array: np.ndarray) -> Load:
    message = encode(daemon, model, array)
    channel = grpc.insecure_channel(daemon.url, [("grpc.max_receive_message_length", -1)])

    def call() -> str:
        try:
            channel.unary_unary(INFER)(message)
        except grpc.RpcError as error:
            return reason(error.details())
        return "answered"

    return call


def unread_json(daemon: Daemon) -> Load:
    (spec,) = daemon.client.get_model_metadata("deeplab").inputs
    data = {"name": spec.name, "datatype": "FP32", "shape": [1, 257, 257, 3]}
    body = json.dumps({"inputs": [{**data, "data": [0] * (257 * 257 * 3)}]})

    def call() -> str:
        with closing(HTTPConnection(daemon.http_url)) as connection:
            connection.connect()
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.request("POST", "/v2/models/deeplab/infer", body)
            response = connection.getresponse()
            time.sleep(10)
            return "answered" if response.status == 200 else reason(json.load(response)["error"])

    return call


def slow_stream(daemon: Daemon) -> Load:
    message = encode(daemon, "deeplab", noise(1, 257, 257, 3))

    def call() -> str:
        with open_channel(daemon.url) as channel:
            stream = channel.stream_stream(INFER.replace("ModelInfer", "ModelStreamInfer"))
            answers = stream(iter([message] * 200))
            time.sleep(15)
            answers.cancel()
        return "left unread"

    return call


@contextmanager
def running(loads: dict[str, list[Load]]) -> Iterator[Counter[tuple[str, str]]]:
    outcomes: Counter[tuple[str, str]] = Counter()
    stop = threading.Event()

    def repeat(name: str, load: Load) -> None:
        while not stop.is_set():
            try:
                outcome = load()
            except (OSError, HTTPException) as error:
                outcome = f"LOST: {error!r}"
            outcomes[name, outcome] += not stop.is_set()
            stop.wait(0 if outcome == "answered" else 0.2)

    threads = [threading.Thread(target=repeat, args=(n, f)) for n in loads for f in loads[n]]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def film(daemon: Daemon, seconds: float) -> tuple[float, int, int]:
    """The 95th percentile in ms, the frames that were answered, and those that were sent."""
    frame = photo(daemon, "camera", jpeg(640, 480))
    times, answered = [], 0
    end = time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        answered += frame() == "answered"
        times.append(time.monotonic() - start)
        time.sleep(max(0.2 - times[-1], 0))
    return float(np.percentile(times, 95)) * 1000, answered, len(times)


def bulk_loads(daemon: Daemon) -> dict[str, list[Load]]:
    return {
        "Pages of 960 x 1280": [tensor(daemon, "pages", noise(1, 3, 1280, 960))] * 8,
        "Photos of 12 megapixels": [photo(daemon, "photos", jpeg(4000, 3000, quality=95))] * 32,
        "Pages of 2400 x 3200": [tensor(daemon, "pages", noise(1, 3, 3200, 2400))] * 2,
    }


def turns(folder: Path) -> None:
    print_header("Beside", "Camera's 95th percentile, ms", "Bulk throughput kept")
    with serve(folder, SERVED) as daemon:
        print_row("Nothing", f"{film(daemon, 5)[0]:.0f}", "")
        for name, loads in bulk_loads(daemon).items():
            time.sleep(10)  # Until the camera no longer counts as in use.
            with running({name: loads}) as outcomes:
                time.sleep(2)
                first = outcomes[name, "answered"]
                time.sleep(15)
                second = outcomes[name, "answered"]
                slowest, answered, sent = film(daemon, 15)
                kept = (outcomes[name, "answered"] - second) / (second - first)
            assert answered == sent
            print_row(name, f"{slowest:.0f}", f"{kept:.0%}")


def rows_for(daemon: Daemon, model: str, count: int) -> np.ndarray:
    (spec,) = daemon.client.get_model_metadata(model).inputs
    kind = {"FP32": np.float32, "INT8": np.int8, "UINT8": np.uint8}[spec.datatype]
    return np.zeros((count, *spec.shape[1:]), kind)


def many_models() -> dict[str, Served]:
    return {f"m{i}": Served(MODELS / SMALL_MODELS[i % 4]) for i in range(40)}


def memory(folder: Path) -> None:
    print_header("Trial", "Before, MB", "After the requests, MB", "15 s later, MB")

    def trial(name: str, daemon: Daemon, peak: Load, meanwhile: Load) -> None:
        meanwhile()
        sizes = [megabytes(daemon.process.pid)]
        assert peak() == "answered"
        sizes.append(megabytes(daemon.process.pid))
        for _ in range(75):
            meanwhile()
            time.sleep(0.2)
        print_row(name, *(f"{size:.0f}" for size in [*sizes, megabytes(daemon.process.pid)]))

    def each(daemon: Daemon, names: list[str], rows: int) -> Load:
        loads = [tensor(daemon, name, rows_for(daemon, name, rows)) for name in names]
        return lambda: ", ".join({load() for load in loads})

    with Daemon(DBNET) as daemon:
        page, line = (noise(1, 3, *size) for size in ((3200, 2400), (96, 320)))
        loads = (tensor(daemon, DBNET.stem, page), tensor(daemon, DBNET.stem, line))
        trial("One page of 2400 x 3200, then small ones", daemon, *loads)
    with serve(folder, many_models()) as daemon:
        trial("40 models, 8 rows each", daemon, each(daemon, list(many_models()), 8), str)
    files = [MODELS / name for name in (*SMALL_MODELS, f"{SSD}.tflite")]
    with Daemon(*files, "--load-on-demand", "--idle-unload-seconds", 5) as daemon:
        trial("Five models on demand", daemon, each(daemon, [f.stem for f in files], 1), str)
        request, start = each(daemon, [SSD], 1), time.monotonic()
        assert request() == "answered"
        print(f"\nThe unloaded SSD answers in {time.monotonic() - start:.2f} s.")


def together(folder: Path, cgroup: str, seconds: str = "300") -> None:
    enter = ("sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$0" "$@"', BIN / "inferryd")
    with serve(folder, SERVED | many_models(), program=enter) as daemon:
        huge = jpeg(12000, 9900, progressive=True, subsampling=0, quality=30)
        loads = bulk_loads(daemon) | {
            "Pages of 480 x 640": [tensor(daemon, "pages", noise(1, 3, 640, 480))] * 2,
            "Progressive photos": [photo(daemon, "photos", huge)] * 2,
            "Unread JSON": [unread_json(daemon)] * 36,
            "A slow stream": [slow_stream(daemon)],
        }
        rows = [tensor(daemon, name, rows_for(daemon, name, 8)) for name in many_models()]
        order = np.random.default_rng(0)
        loads["40 models"] = [lambda: rows[order.integers(len(rows))]()]
        with running(loads) as outcomes:
            slowest, answered, sent = film(daemon, float(seconds))
        print_header("Load", "Outcome", "Calls")
        for (name, outcome), count in sorted(outcomes.items()):
            print_row(name, outcome, count)
        print(f"\nThe camera got {answered} of {sent} answers, 95% within {slowest:.0f} ms.")
        print(f"{daemon.metric('inferry_worker_restarts_total'):.0f} workers were lost.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        trials: dict[str, Callable[..., None]] = {f.__name__: f for f in (turns, memory, together)}
        trials[sys.argv[1]](Path(scratch), *sys.argv[2:])
