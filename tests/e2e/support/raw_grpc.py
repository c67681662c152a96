"""The bytes of a gRPC call, for clients that stop where no real one can be made to."""

import struct

DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
INITIAL_WINDOW_SIZE = 4
LONGEST_FRAME = 16384


def frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def call_bytes(method, message, window):
    """A new connection's only call. The server may send `window` bytes of its answer."""
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/inference.GRPCInferenceService/{method}",
        ":authority": "x",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    literals = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in fields.items())
    body = struct.pack(">BI", 0, len(message)) + message
    assert len(body) <= LONGEST_FRAME
    return (
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + frame(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, window))
        + frame(HEADERS, END_HEADERS, 1, literals.encode())
        + frame(DATA, 0 if "Stream" in method else END_STREAM, 1, body)
    )


def await_answer(connection):
    """Reads up to the answer's first bytes."""
    with connection.makefile("rb") as frames:
        while (header := frames.read(9))[3] != DATA:
            frames.read(int.from_bytes(header[:3]))
