"""The HTTP port, byte by byte."""

import gzip
import json
import zlib
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import openapi_spec_validator
import pytest
import tritonclient.http as triton_http
from harness import SHAPES, UNTIL_FULL, Daemon, make_inputs, noise, wait_until
from onnx_builder import OnnxBuilder
from openapi_schema_validator import OAS30Validator
from raw_http import INFER, answer, body, connect, head, tensor
from repositories import ROW, adder, write
from tritonclient.utils import np_to_triton_dtype

ODD_NAME = 'größe "1" %2F?#'
VALUES = {
    np.bool_: [True, False, True, False],
    np.int8: [-128, 127, 0, 1],
    np.uint8: [0, 255, 1, 2],
    np.int32: [-(2**31), 2**31 - 1, 0, 1],
    np.int64: [-(2**63), 2**63 - 1, 2**53 + 1, 1],
    np.float16: [0.1, -65504, np.inf, 1],
    np.float32: [0.1, -3.4028235e38, np.nan, -np.inf],
}


def echo(dtype):
    builder = OnnxBuilder()
    return builder.finish(builder.Identity(builder.input("n", 4, dtype=dtype))).SerializeToString()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    builder = OnnxBuilder()
    a, b = builder.input("n", 2, 3), builder.input("n", 2, 3)
    files = {
        "one.onnx": adder(1),
        f"{ODD_NAME}.onnx": adder(2),
        "line.onnx": adder(1, ("n", "length")),
        "pair.onnx": builder.finish(builder.Add(a, b), builder.Sub(a, b)).SerializeToString(),
        **{f"{dtype.__name__}.onnx": echo(dtype) for dtype in VALUES},
    }
    with Daemon(write(tmp_path_factory.mktemp("models"), files), SHAPES) as daemon:
        yield daemon


@pytest.mark.parametrize("dtype", VALUES)
def test_every_type_survives_json(server, dtype):
    array = np.array([VALUES[dtype]], dtype)
    request = body(datatype=np_to_triton_dtype(array.dtype), data=array.tolist())
    status, reply = server.http("POST", f"/v2/models/{dtype.__name__}/infer", request)
    assert status == 200, reply
    np.testing.assert_array_equal(np.array([reply["outputs"][0]["data"]], dtype), array)


@pytest.mark.parametrize(
    "text",
    [
        body(data=[[1, 4, 2, 3]]),
        b"\xef\xbb\xbf" + body() + b"\r\n",
        json.dumps({"id": None, "inputs": [tensor()], "x": [{"y": "]"}]}, indent="\t"),
        b'{"inputs":[{"data":[1.0,4e0,2,3],"datatype":"FP32","shape":[1.0,4],"name":"input0"}]}',
    ],
)
def test_json_in_any_form_gives_the_same(server, text):
    status, reply = server.http("POST", INFER, text)
    assert status == 200, reply
    assert reply["outputs"] == [
        {"name": "Add0_0", "datatype": "FP32", "shape": [1, 4], "data": [2, 5, 3, 4]}
    ]


def test_binary_and_json_tensors_mix_in_both_directions(server):
    a, b = noise(2, 2, 3), noise(2, 2, 3, seed=1)
    inputs = make_inputs({"input1": b}, triton_http)
    inputs[:0] = make_inputs({"input0": a}, triton_http, binary_data=False)
    outputs = [
        triton_http.InferRequestedOutput("Sub1_0", binary_data=False),
        triton_http.InferRequestedOutput("Add0_0"),
    ]
    with triton_http.InferenceServerClient(server.http_url) as client:
        result = client.infer("pair", inputs, outputs=outputs, request_id='ö"\n')
    assert ["data" in output for output in result.get_response()["outputs"]] == [True, False]
    assert result.get_response()["id"] == 'ö"\n'
    np.testing.assert_array_equal(result.as_numpy("Add0_0"), a + b)
    np.testing.assert_array_equal(result.as_numpy("Sub1_0"), a - b)


def test_a_body_may_be_one_bare_tensor(server):
    with closing(HTTPConnection(server.http_url)) as connection:
        headers = {"Inference-Header-Content-Length": "0"}
        connection.request("POST", "/v2/models/line/infer", ROW.tobytes(), headers)
        assert connection.getresponse().read().endswith((ROW + 1).tobytes())


@pytest.mark.parametrize(
    ("accepted", "chosen"),
    [("gzip, deflate", "gzip"), ("gzip;q=0.5, Deflate", "deflate"), ("br, gzip;q=0", None)],
)
def test_compression_in_both_directions(server, accepted, chosen):
    packed = gzip.compress(body()[:9]) + gzip.compress(body()[9:])
    with closing(HTTPConnection(server.http_url)) as connection:
        connection.request(
            "POST", INFER, packed, {"Content-Encoding": "gzip", "Accept-Encoding": accepted}
        )
        response = connection.getresponse()
        assert response.getheader("Content-Encoding") == chosen
        unpack = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[chosen]
        assert json.loads(unpack(response.read()))["outputs"][0]["data"] == [2, 5, 3, 4]


def test_one_connection_takes_chunks_a_pause_for_100_errors_and_requests_sent_ahead(server):
    with connect(server.http_url) as connection:
        chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body()) + b"0\r\n\r\n"
        connection.sendall(head(None, "Transfer-Encoding: chunked") + chunks)
        assert answer(connection)[0] == 200
        connection.sendall(head(len(body()), "Expect: 100-continue"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body())
        assert answer(connection)[0] == 200
        connection.sendall(head(1) + b"{")
        assert answer(connection)[0] == 400
        ahead = head(len(body())) + body() + b"HEAD /v2 HTTP/1.1\r\n\r\nGET /v2 HTTP/1.0\r\n\r\n"
        connection.sendall(ahead)
        replies = connection.makefile("rb").read()
        assert (replies.count(b"HTTP/1.1 200 OK"), replies.count(b"extensions")) == (3, 1)


def test_a_name_is_text(server):
    with triton_http.InferenceServerClient(server.http_url) as client:
        assert client.get_model_metadata(ODD_NAME)["name"] == ODD_NAME
    assert 'no model "\\xff\\x0a"' in server.http("GET", "/v2/models/%ff%0A")[1]["error"]


BINARY = json.dumps({"inputs": [tensor(data=None, parameters={"binary_data_size": 16})]}).encode()
JSON_SIZE = "Inference-Header-Content-Length"


@pytest.mark.parametrize(
    ("text", "headers", "status", "message"),
    [
        (b"", {}, 400, "malformed"),
        (body()[:-3], {}, 400, "malformed"),
        (b"[]", {}, 400, "must be a JSON object"),
        (b'{"id": "\xff"}', {}, 400, "UTF-8"),
        (b'{"inputs": 1}', {}, 400, '"inputs": it must be an array'),
        (b"{}", {}, 400, 'input "input0" is missing'),
        (body(shape=None), {}, 400, "needs a shape"),
        (body(shape=[1, -4]), {}, 400, "whole numbers of 0 or more"),
        (body(shape=[2**14, 2**14]), {}, 400, "its data has fewer"),
        (body(shape=[2**40, 2**40]), {}, 400, "over the limit"),
        (body(datatype="float"), {}, 400, 'has type "float"'),
        (body(datatype="INT32"), {}, 400, "the model takes FP32"),
        (body(data=None), {}, 400, "either data or"),
        (body(data=[1, 2, 3]), {}, 400, "it has 3 values; shape [1,4] needs 4"),
        (body(data=[1] * 5), {}, 400, "it has 5 values"),
        (body(data=[[1, 2], [3, 4]]), {}, 400, "does not fit shape [1,4]"),
        (body(data=[1, "2", 3, 4]), {}, 400, "value 1 is"),
        (body(data=[1, 2, None, 4]), {}, 400, 'value 2 is "null"'),
        (body(data=[1, 2, 3, 1e39]), {}, 400, "which is no FP32"),
        (body(datatype="FP16", data=[1, 2, 3, 1e6]), {}, 400, "which is no FP16"),
        (body(datatype="UINT8", data=[1, 2, 3, 256]), {}, 400, '"256", which is no UINT8'),
        (body(datatype="INT32", data=[1, 2, 3, 0.5]), {}, 400, "which is no INT32"),
        (BINARY + bytes(16), {}, 400, "binary tensors need the header"),
        (BINARY + bytes(15), {JSON_SIZE: len(BINARY)}, 400, "15 are left"),
        (BINARY + bytes(17), {JSON_SIZE: len(BINARY)}, 400, "come to 16"),
        (BINARY, {JSON_SIZE: 9999}, 400, 'is "9999" and the body has'),
        (body(), {"Content-Encoding": "gzip"}, 400, "cannot be decompressed"),
        (gzip.compress(body())[:-9], {"Content-Encoding": "gzip"}, 400, "cut short"),
        (body(), {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (body(), {"Transfer-Encoding": "gzip"}, 501, "only be chunked"),
        (body(parameters={"shared_memory_region": "r"}), {}, 501, "system_shared_memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(server, text, headers, status, message):
    got, reply = server.http("POST", INFER, text, headers)
    assert got == status, reply
    assert message in reply["error"]


@pytest.mark.parametrize(
    ("method", "path", "status", "message"),
    [
        ("GET", "/v3", 404, "/openapi.json"),
        ("GET", INFER, 405, "POST"),
        ("GET", "/v2/models/two", 404, 'no model "two"'),
        ("GET", "/v2/models/one/versions/2/ready", 400, 'no version "2"'),
        ("GET", "/v2/systemsharedmemory/status", 501, "system_shared_memory"),
        ("POST", "/v2/cudasharedmemory/unregister", 501, "cuda_shared_memory"),
        ("GET", "/v2/models/one/trace/setting", 501, "trace"),
        ("GET", "/v2/logging", 501, "logging"),
    ],
)
def test_a_wrong_path_is_told_why(server, method, path, status, message):
    got, reply = server.http(method, path)
    assert got == status
    assert message in reply["error"]


def test_the_openapi_file_is_valid_and_each_of_its_paths_answers_as_it_says(server):
    spec = server.http("GET", "/openapi.json")[1]
    openapi_spec_validator.validate(spec)
    assert len(spec["paths"]) == 32
    for path, item in spec["paths"].items():
        (method,) = set(item) - {"parameters"}
        if item[method].get("tags") == ["text"]:
            continue  # test_text_routes.py has their models.
        target = path.format(model="line" if "load" in path else "one", version=1)
        status, reply = server.http(method.upper(), target, body() if "infer" in path else None)
        # No model here takes a photo; test_photo_routes.py holds the answers to their schema.
        is_refused = "requestBody" in item[method] and "vision" in path
        assert status == (400 if is_refused else 200), path
        response = item[method]["responses"]["default" if is_refused else "200"]
        if "$ref" in response:
            response = spec["components"]["responses"][response["$ref"].split("/")[-1]]
        schema = response["content"]["application/json"]["schema"]
        OAS30Validator({**schema, "components": spec["components"]}).validate(reply)
    server.client.load_model("line")


def test_a_client_that_hangs_up_cancels_and_a_shutdown_answers_the_others(tmp_path):
    with Daemon(write(tmp_path, {"one.onnx": adder(1)}), *UNTIL_FULL) as daemon:
        with connect(daemon.http_url) as leaving, connect(daemon.http_url) as staying:
            for connection in (leaving, staying):
                connection.sendall(head(len(body())) + body())
            wait_until(lambda: daemon.metric("inferry_queue_items") == 2)
            leaving.close()
            wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
            daemon.process.terminate()
            assert answer(staying)[1]["parameters"]["batch_size"] == 1
        assert daemon.process.wait() == 0
