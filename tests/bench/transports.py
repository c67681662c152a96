#!/usr/bin/env python3
"""Measures what each way of sending an image costs the daemon, in turns. Run it alone."""

import json
import statistics
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e/support"))

import grpc
import tritonclient.http as triton_http
from harness import SHARED, Daemon, make_inputs, noise
from load import encode

MODEL = "mobilenet_v2_100_224_f32"
IMAGE = noise(1, 224, 224, 3)
ROUNDS, RUNS = 7, 100


def cpu_ms(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def senders(daemon):
    name = daemon.client.get_model_metadata(MODEL).inputs[0].name
    connection = HTTPConnection(daemon.http_url)

    def post(body, headers):
        connection.request("POST", f"/v2/models/{MODEL}/infer", body, headers)
        response = connection.getresponse()
        assert response.read() and response.status == 200

    channel = grpc.insecure_channel(daemon.url)
    infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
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
    start, cpu = time.perf_counter(), cpu_ms(daemon.process.pid)
    for _ in range(RUNS):
        send()
    return 1000 * (time.perf_counter() - start) / RUNS, (cpu_ms(daemon.process.pid) - cpu) / RUNS


if __name__ == "__main__":
    print("| Way | Round trip, ms | Over gRPC's | The daemon's CPU, ms |\n" + "|---" * 4 + "|")
    with Daemon(SHARED / f"models/{MODEL}.tflite") as running:
        ways = senders(running)
        rounds = [
            {way: measure(running, send) for way, send in ways.items()} for _ in range(ROUNDS)
        ]
    for way in ways:
        trip, cpu = (statistics.median(r[way][i] for r in rounds) for i in range(2))
        ratios = sorted(r[way][0] / r["gRPC"][0] for r in rounds)
        spread = f"{ratios[ROUNDS // 2]:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"| {way} | {trip:.1f} | {spread} | {cpu:.2f} |")
