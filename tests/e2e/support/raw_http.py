"""Requests for the model "one", on a bare socket."""

import json
import socket
import struct
from http.client import HTTPResponse

INFER = "/v2/models/one/infer"


def tensor(**changes):
    return {"name": "input0", "shape": [1, 4], "datatype": "FP32", "data": [1, 4, 2, 3], **changes}


def body(**changes):
    return json.dumps({"inputs": [tensor(**changes)]}).encode()


def connect(url):
    host, port = url.split(":")
    return socket.create_connection((host, int(port)))


def reset_on_close(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def head(length, *more):
    lines = [f"POST {INFER} HTTP/1.1", "Host: localhost", *more]
    lines += [] if length is None else [f"Content-Length: {length}"]
    return "\r\n".join([*lines, "", ""]).encode()


def answer(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())
