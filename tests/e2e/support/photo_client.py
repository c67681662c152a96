"""Serves models with photo settings, and sends them photos."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import requests
import tritonclient.grpc as triton
from harness import PATIENCE_SECONDS, Daemon

PLAIN = "channels: rgb  pixel_range: 255 "
DETECTION = "/v1/vision/detection"


@dataclass(frozen=True)
class Served:
    """The model and the labels are each a path or the file's bytes."""

    model: Path | bytes
    photo: str = ""
    labels: Path | bytes | None = None


def serve(folder, models, *flags, config="", **options):
    def path(source, name):
        if isinstance(source, Path):
            return source
        (folder / name).write_bytes(source)
        return folder / name

    for name, served in models.items():
        is_tflite = isinstance(served.model, bytes) and served.model[4:8] == b"TFL3"
        model = path(served.model, name + (".tflite" if is_tflite else ".onnx"))
        labels = f'labels: "{path(served.labels, name + ".txt")}"' if served.labels else ""
        photo = f"photo {{ {served.photo} }}" if served.photo else ""
        config += f'\nmodel {{ name: "{name}" path: "{model}" {labels} {photo} }}'
    (folder / "config").write_text(config)
    return Daemon("--config", folder / "config", *flags, **options)


def post(daemon, path, **arguments):
    """The status, and the body as JSON."""
    with requests.Session() as session:
        session.trust_env = False
        url = f"http://{daemon.http_url}{path}"
        response = session.post(url, timeout=PATIENCE_SECONDS, **arguments)
    return response.status_code, response.json()


def send(daemon, model, photo, **fields):
    return post(daemon, f"/v1/vision/custom/{model}", files={"image": photo}, data=fields)


def ask(daemon, model, photo, **fields):
    status, answer = send(daemon, model, photo, **fields)
    assert (status, answer["success"]) == (200, True), answer
    assert answer["count"] == len(answer["predictions"])
    return answer


def refusal(reply, status=400):
    """The message of an error, in the form that Frigate can read."""
    assert reply[0] == status, reply
    assert (reply[1]["success"], reply[1]["predictions"]) == (False, [])
    return reply[1]["error"]


def photo_input(photo, client=triton, shape=(1,), name="photo"):
    array = np.array([photo], object).reshape(shape)
    return [client.InferInput(name, list(shape), "BYTES").set_data_from_numpy(array)]


def answer_of(result):
    (text,) = result.as_numpy("answer")
    return json.loads(text)


def seen(daemon, model, photo):
    """The only output of a model with no decoder, without its batch axis."""
    result = daemon.client.infer(model, photo_input(photo))
    (output,) = result.get_response().outputs
    (item,) = result.as_numpy(output.name)
    return item
