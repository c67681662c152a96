"""The files that each fuzz target starts from. Most come from the other tests' generators."""

import base64
import gzip
import io
import json
import subprocess
import tempfile
import zipfile
import zlib
from pathlib import Path

import flatbuffers
import keras_loops
import numpy as np
import onnx
import onnx_cases
import operator_cases
import photo_forms
import photo_models
import photo_writers
import program_cases
import transformer_cases
import tritonclient.http
from ai_edge_litert import schema_py_generated as tflite
from harness import ROOT, SHAPES
from node_cases import node_cases
from safetensors import numpy as safetensors_numpy
from text_models import small_encoder, small_tokenizers
from tritonclient.grpc import service_pb2
from tritonclient.utils import serialize_byte_tensor, triton_to_np_dtype

TYPED_FIELDS = {"FP32": "fp32", "FP64": "fp64", "BOOL": "bool", "INT64": "int64"}
TYPED_FIELDS |= {"UINT64": "uint64", "INT8": "int", "INT16": "int", "UINT8": "uint"}


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def tflite_cut_to(file, output):
    """What one output needs. The fewer other bytes there are, the more changes hit it."""
    model = tflite.ModelT.InitFromPackedBuf(file)
    graph = model.subgraphs[0]
    needed, operators = {output}, []
    for operator in reversed(graph.operators):
        if needed & set(operator.outputs):
            operators.insert(0, operator)
            needed |= {*operator.inputs, *operator.outputs} - {-1}
    places = {old: new for new, old in enumerate(sorted(needed))} | {-1: -1}
    for operator in operators:
        operator.inputs = [places[i] for i in operator.inputs]
        operator.outputs = [places[i] for i in operator.outputs]
    kinds = sorted({operator.opcodeIndex for operator in operators})
    model.operatorCodes = [model.operatorCodes[kind] for kind in kinds]
    for operator in operators:
        operator.opcodeIndex = kinds.index(operator.opcodeIndex)
    graph.tensors = [graph.tensors[i] for i in sorted(needed)]
    buffers = sorted({0} | {tensor.buffer for tensor in graph.tensors})
    model.buffers = [model.buffers[i] for i in buffers]
    for tensor in graph.tensors:
        tensor.buffer = buffers.index(tensor.buffer)
    graph.inputs = [places[i] for i in graph.inputs if i in needed]
    graph.operators, graph.outputs = operators, [places[output]]
    return packed(model)


def tflite_models():
    yield SHAPES.read_bytes()
    yield from map(keras_loops.keras_loop, [keras_loops.lstm, keras_loops.gru, keras_loops.rnn])
    for case in operator_cases.CASES:
        file = case.model()
        outputs = tflite.Model.GetRootAs(file).Subgraphs(0).OutputsAsNumpy().tolist()
        yield file
        # Each cut parses the whole file again.
        yield from (tflite_cut_to(file, output) for output in outputs[:: len(outputs) // 12 + 1])


def onnx_cut_to(model, output):
    needed, nodes = {output.name}, []
    for node in reversed(model.graph.node):
        if needed & set(node.output):
            nodes.insert(0, node)
            needed |= set(node.input)
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    graph = onnx.helper.make_graph(nodes, "", model.graph.input, [output], weights)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import)


def onnx_models():
    models = [case.model for case in node_cases() + program_cases.CASES]
    for case in onnx_cases.CASES + transformer_cases.CASES:
        models += [onnx_cut_to(case.model, output) for output in case.model.graph.output]
    return (model.SerializeToString() for model in models)


def with_zip(file, members):
    buffer = io.BytesIO(file)
    with zipfile.ZipFile(buffer, "a") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


def with_metadata(file):
    picture = {"colours": "RGB", "usual_size": {"width": 8, "height": 8}}
    step = {"treatment_type": "Normalization", "treatment": {"means": [127], "deviations": [127]}}
    image = {"content": {"subject_type": "Picture", "subject": picture}, "steps": [step]}
    output = {"files": [{"name": "labels.txt", "role": "VALUE_LABELS"}]}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "metadata.json")
        source.write_text(json.dumps({"graphs": [{"inputs": [image], "outputs": [output]}]}))
        schema = ROOT / "engine/import/metadata/metadata.fbs"
        subprocess.run(["flatc", "--binary", "-o", folder, schema, source], check=True)
        metadata = source.with_suffix(".bin").read_bytes()
    model = tflite.ModelT.InitFromPackedBuf(file)
    model.metadata = [tflite.MetadataT(name="TFLITE_METADATA", buffer=len(model.buffers))]
    model.buffers.append(tflite.BufferT(data=np.frombuffer(metadata, np.uint8)))
    return with_zip(packed(model), {"labels.txt": "cat\ndog\nbird\n"})


def metadata():
    plain = photo_models.quantized_mirror("uint8", 0.5, 3)
    detectors = (case.model() for case in operator_cases.CASES if case.name.startswith("detect_"))
    exported = photo_models.export_properties()
    pixels = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "Normalized_0_1"}
    yield from map(with_metadata, [plain, min(detectors, key=len)])
    yield with_zip(plain, {"metadata.json": json.dumps(exported)})
    yield with_zip(plain, {"temp_meta.txt": str(exported)})
    for properties in (exported, pixels, {"names": "{0: \"\\u00e9\\x41\", 7: 'b'}", "task": "x"}):
        yield photo_models.mirror(1, 3, 8, 8, properties=properties)


def saved(write, *arguments, **keywords):
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


def arrays():
    grid = np.arange(24).reshape(2, 3, 4)
    for dtype in ("<f4", ">f8", "<f2", "u1", ">i2", "<i8", "?"):
        yield from (saved(np.save, grid.astype(dtype, order=order)) for order in "CF")
    yield from (saved(np.save, array) for array in (np.float32(1), np.zeros((0, 3))))
    yield from (saved(np.lib.format.write_array, grid, (version, 0)) for version in (2, 3))
    yield from (saved(write, a=grid, b=grid.T) for write in (np.savez, np.savez_compressed))


def text_vectors():
    yield b"1 2 3\n4.5 -6e-3 +7 # a comment\n"
    yield b'\xef\xbb\xbf"1","2","3"\r\n[[inf; -nan; .5]] // another\r\n'
    yield "0x1p3\t1e400\t\N{MINUS SIGN}2\N{NO-BREAK SPACE}".encode()


def labels():
    yield SHAPES.with_suffix(".labels.txt").read_bytes()
    yield b"0  person\n1: bicycle\n\n5 bus\n"
    yield "\ufeffn01440764 tench, Tinca\r\n???\r\nKühe 牛\r\n".encode()
    yield b'"tench, Tinca"\nshark"\n'
    yield b"a\n \nb\n"


def photos():
    yield from (file for file, _ in photo_forms.FORMS.values())
    for orientation, order in ((3, "<"), (6, ">")):
        yield photo_writers.exif(orientation, order).removeprefix(b"Exif\0\0")
        for kind in ("JPEG", "PNG"):
            yield photo_writers.turned(photo_forms.PIXELS, orientation, kind, order)


def settings():
    yield from (path.read_bytes() for path in sorted(ROOT.glob("config/*.textproto")))
    yield (ROOT / "deploy/examples/ocr.textproto").read_bytes()
    yield b"""name: "m" max_batch_size: 8 input [{name: "x" data_type: TYPE_FP32 dims: [-1, 3]}]
        instance_group [{count: 2 kind: KIND_CPU}] dynamic_batching {priority_levels: 2}"""
    queue = {"max_queue_size": 4, "default_timeout_microseconds": 9}
    batching = {"preferred_batch_size": [2, 4], "max_queue_delay_microseconds": 100}
    config = {"max_batch_size": 8, "dynamic_batching": batching | {"default_queue_policy": queue}}
    yield json.dumps(config).encode()


def request_inputs():
    """For the models of requests.cc: lists of name, type and array."""
    yield [("x", "FP32", np.ones((2, 3), np.float32)), ("z", "INT64", np.int64([1, 2]))]
    yield [("x", "UINT8", np.ones((1, 2, 2, 3), np.uint8))]
    for datatype in [*TYPED_FIELDS, "FP16"]:
        yield [("x", datatype, np.ones((1, 2), triton_to_np_dtype(datatype)))]
    photo = base64.b64encode(photo_writers.save(photo_writers.scene(2, 2)))
    yield [("image", "BYTES", np.array([photo], object))]


def requests():
    for inputs in request_inputs():
        for is_raw in (True, False):
            request = service_pb2.ModelInferRequest(model_name="m", id="1")
            request.parameters["priority"].uint64_param = 1
            request.parameters["timeout"].int64_param = 1000
            request.parameters["min_confidence"].double_param = 0.5
            request.outputs.add(name="y").parameters["classification"].int64_param = int(is_raw)
            for name, datatype, array in inputs:
                contents = request.inputs.add(name=name, datatype=datatype, shape=array.shape)
                if is_raw or datatype == "FP16":
                    raw = serialize_byte_tensor(array).item() if datatype == "BYTES" else array
                    request.raw_input_contents.append(bytes(raw))
                else:
                    field = f"{TYPED_FIELDS.get(datatype, 'bytes')}_contents"
                    getattr(contents.contents, field).extend(array.ravel().tolist())
            yield request.SerializeToString(deterministic=True)


def http_bodies():
    http = tritonclient.http
    for inputs in request_inputs():
        for binary in (True, False):
            tensors = [
                http.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)
                for name, datatype, array in inputs
            ]
            outputs = [http.InferRequestedOutput("y", binary, class_count=int(binary))]
            body, size = http.InferenceServerClient.generate_request_body(tensors, outputs, "1")
            yield b"json\n" + (body if size is None else body[:size] + b"\0" + body[size:])
    yield b'json\n{"inputs":[{"name":"x","datatype":"FP32","shape":[2,1],"data":[[NaN],[-1e3]]}]}'
    yield b'repository\n{"ready": true, "parameters": {"config": "{}", "a": 1.5}}'
    yield from (
        b"gzip\n" + body for body in (gzip.compress(b"a" * 99, mtime=0), zlib.compress(b""))
    )
    part = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a;.jpg"\r\n\r\nJ\r\n'
    yield b'multipart/form-data; boundary="b"\n' + part * 2 + b"--b--\r\n"
    yield b"deflate;q=0.5, gzip;q=0, *, a%20b%\n"


def worker_replies():
    for rows, dtype in ((1, "FP32"), (4, "INT16")):
        text = f"""id: 1 status_code: 3 error: "a" warnings: "b" devices {{ name: "c" }}
            signature {{
              batched: true fixed_rows: {rows} format: "onnx" paddable_axes {{ axis: 1 }}
              inputs {{ name: "x" dtype: "{dtype}" zero_point: 3 shape {{ sizes: [1, -1, 3] }} }}
              outputs {{ name: "y" dtype: "UINT8" shape {{ sizes: [1, -1, 2] }} }}
              followers {{ output {{ axis: 1 }} input {{ axis: 1 }} scale: 0.5 }}
            }}
            sample {{ items: {rows} inputs {{ sizes: [1, 8, 3] }} }}
            batch {{ parts {{ outputs {{ sizes: [1, 4, 2] }} }} h2d_ns: 5 worker_ns: 9 }}"""
        command = ["protoc", "--encode=inferry.worker.Reply", "protos/worker.proto"]
        yield subprocess.check_output(command, input=text.encode(), cwd=ROOT)


def tokenizers():
    for tokenizer in small_tokenizers().values():
        yield (
            json.dumps(json.loads(tokenizer.to_str())).encode()
            + "\0A caf\u00e9 [SEP] 12 \u4e2d!".encode()
        )


def safetensors():
    for kind in ("bert", "mpnet", "distilbert"):
        config, weights = small_encoder(kind, hidden=2, heads=1, layers=1, tokens=3)
        recipe = {"config": config, "files": ["w"], "pooling": ["sum", "max"], "layers": []}
        yield json.dumps({"encoder": recipe}).encode() + b"\0" + safetensors_numpy.save(weights)


SEEDS = {
    "tflite": tflite_models,
    "onnx": onnx_models,
    "metadata": metadata,
    "arrays": arrays,
    "text_vectors": text_vectors,
    "labels": labels,
    "photos": photos,
    "settings": settings,
    "tokenizers": tokenizers,
    "safetensors": safetensors,
    "requests": requests,
    "http_bodies": http_bodies,
    "worker_replies": worker_replies,
}


def write_seeds(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, seed in enumerate(SEEDS[target]()):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(seed)
    return paths
