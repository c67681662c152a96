"""The soak's clients. Each keeps a connection for a while, and counts how its requests end."""

import json
import queue
import threading
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection, HTTPException

import grpc
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from load import Sender, open_channel
from raw_http import reset_on_close
from tritonclient.grpc import service_pb2

# Far longer than a restart takes.
LOST_AFTER_SECONDS = 120
GIVE_UP_SHARE = 0.1
RIGHT, GIVEN_UP = "right", "given up"


class Outcomes:
    """Counts by way of sending and outcome. Thread-safe."""

    def __init__(self):
        self._lock = threading.Lock()
        self._counts = Counter()

    def add(self, way, outcome):
        with self._lock:
            self._counts[way, outcome] += 1

    def judge(self, way, case, output, version):
        is_right = case.is_right(output, int(version))
        self.add(way, RIGHT if is_right else f"wrong answer from {case.model}")

    def judge_message(self, way, case, response):
        output = triton.InferResult(response).as_numpy(response.outputs[0].name)
        self.judge(way, case, output, response.model_version)

    def counts(self):
        with self._lock:
            return self._counts.copy()


def unary_client(daemon, bursts, dice, outcomes):
    """Some calls are cancelled, and some have a deadline that is hard to keep."""
    with Sender(daemon.url, window=64) as sender:
        for burst in bursts:
            calls = []
            for case in burst:
                is_hasty = dice.random() < GIVE_UP_SHARE / 2
                timeout = dice.uniform(0, 0.005) if is_hasty else LOST_AFTER_SECONDS
                calls.append((case, sender.send(case.message, lambda _: None, timeout), is_hasty))
            for _, call, _ in calls:
                if dice.random() < GIVE_UP_SHARE / 2:
                    call.cancel()
            for case, call, is_hasty in calls:
                code = call.code()
                if code == grpc.StatusCode.OK:
                    outcomes.judge_message("gRPC", case, call.result())
                elif call.cancelled() or (is_hasty and code == grpc.StatusCode.DEADLINE_EXCEEDED):
                    outcomes.add("gRPC", GIVEN_UP)
                else:
                    outcomes.add("gRPC", f"lost: {code.name} {call.details()}")


def stream_client(daemon, bursts, dice, outcomes):
    """One stream for all bursts. It may be cancelled with a last one under way."""
    messages = queue.SimpleQueue()
    with open_channel(daemon.url) as channel:
        stream = channel.stream_stream(
            "/inference.GRPCInferenceService/ModelStreamInfer",
            response_deserializer=service_pb2.ModelStreamInferResponse.FromString,
        )(iter(messages.get, None))
        burst = []
        try:
            for burst in bursts:
                watchdog = threading.Timer(LOST_AFTER_SECONDS, stream.cancel)
                watchdog.start()
                try:
                    for case in burst:
                        messages.put(case.message)
                    for case in burst:
                        reply = next(stream)
                        if reply.error_message:
                            outcomes.add("stream", f"lost: {reply.error_message}")
                        else:
                            outcomes.judge_message("stream", case, reply.infer_response)
                finally:
                    watchdog.cancel()
            if burst and dice.random() < 0.5:
                for case in burst * 2:
                    messages.put(case.message)
                outcomes.judge_message("stream", burst[0], next(stream).infer_response)
                stream.cancel()
                outcomes.add("stream", GIVEN_UP)
            else:
                messages.put(None)
                for _ in stream:
                    outcomes.add("stream", "an answer too many")
        except (grpc.RpcError, StopIteration):
            outcomes.add("stream", f"lost: {stream.code().name} {stream.details()}")
        finally:
            messages.put(None)


def abandon(daemon, path, body, headers, dice):
    """Sends all or part of a request, and closes or resets the connection."""
    with closing(HTTPConnection(daemon.http_url)) as connection:
        part = body[: dice.choice([len(body), dice.randrange(len(body))])]
        connection.request("POST", path, part, {**headers, "Content-Length": len(body)})
        if dice.random() < 0.5:
            reset_on_close(connection.sock)


def send_over_http(daemon, connection, case, dice, outcomes):
    if is_vision := case.photo and dice.random() < 0.5:
        path, body, headers = f"/v1/vision/custom/{case.model}", case.photo, {}
    else:
        path, (body, headers) = f"/v2/models/{case.model}/infer", dice.choice(case.http_forms)
    if dice.random() < GIVE_UP_SHARE:
        abandon(daemon, path, body, headers, dice)
        return outcomes.add("HTTP", GIVEN_UP)
    connection.request("POST", path, body, headers)
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        return outcomes.add("HTTP", f"lost: {response.status} {json.loads(content)['error']}")
    if is_vision:
        return outcomes.judge("HTTP", case, [content], 1)
    result = triton_http.InferenceServerClient.parse_response_body(
        content, header_length=response.getheader("Inference-Header-Content-Length")
    )
    reply = result.get_response()
    output = result.as_numpy(reply["outputs"][0]["name"])
    return outcomes.judge("HTTP", case, output, reply["model_version"])


def http_client(daemon, bursts, dice, outcomes):
    with closing(HTTPConnection(daemon.http_url, timeout=LOST_AFTER_SECONDS)) as connection:
        try:
            for burst in bursts:
                for case in burst:
                    send_over_http(daemon, connection, case, dice, outcomes)
        except (OSError, HTTPException) as error:
            outcomes.add("HTTP", f"lost: {error!r}")
