#!/usr/bin/env python3
"""Measures the round trip and the daemon's CPU time of gRPC, binary HTTP and JSON requests.

Run it with nothing else running.
"""

import json
import sys
from http.client import HTTPConnection
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

import tritonclient.http as triton_http
from common import median_text, print_header, print_row, spread, times_ms
from harness import SHARED, Daemon, make_inputs, noise
from load import activity, encode, open_channel

MODEL = "mobilenet_v2_100_224_f32"
IMAGE = noise(1, 224, 224, 3)
ROUNDS, RUNS = 7, 100


def senders(daemon):
    name = daemon.client.get_model_metadata(MODEL).inputs[0].name
    connection = HTTPConnection(daemon.http_url)

    def post(body, headers):
        connection.request("POST", f"/v2/models/{MODEL}/infer", body, headers)
        response = connection.getresponse()
        assert response.read() and response.status == 200

    infer = open_channel(daemon.url).unary_unary("/inference.GRPCInferenceService/ModelInfer")
    message = encode(daemon, MODEL, IMAGE)
    inputs = make_inputs({name: IMAGE}, triton_http)
    binary, size = triton_http.InferenceServerClient.generate_request_body(inputs)
    tensor = {"name": name, "shape": IMAGE.shape, "datatype": "FP32", "data": IMAGE.tolist()}
    text = json.dumps({"inputs": [tensor]}).encode()
    return {
        "gRPC": lambda: infer(message),
        "HTTP, binary": lambda: post(binary, {"Inference-Header-Content-Length": size}),
        "HTTP, JSON": lambda: post(text, {}),
    }


def measure(daemon, send):
    """The mean round trip and the daemon's mean CPU time, in ms."""
    _, before_ns = activity(daemon.process.pid)
    total_ms = sum(times_ms(send, RUNS))
    _, after_ns = activity(daemon.process.pid)
    return total_ms / RUNS, (after_ns - before_ns) / 1e6 / RUNS


if __name__ == "__main__":
    print_header("Way", "Round trip, ms", "Over gRPC's", "The daemon's CPU, ms")
    with Daemon(SHARED / f"models/{MODEL}.tflite") as running:
        ways = senders(running)
        rounds = [
            {way: measure(running, send) for way, send in ways.items()} for _ in range(ROUNDS)
        ]
    for way in ways:
        trips, cpu = zip(*(r[way] for r in rounds), strict=True)
        ratios = (r[way][0] / r["gRPC"][0] for r in rounds)
        print_row(way, median_text(trips, 1), spread(ratios), median_text(cpu))
