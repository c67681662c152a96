"""The runtimes that Triton and MLServer use in servers.py. Each runs one item at a time.

Unlike those in peers.py, they take a new input at each run and share cores with other workers.
"""

import sys
from collections.abc import Callable

import numpy as np

Run = Callable[[np.ndarray], list[np.ndarray]]


def litert(path: str, threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=path, num_threads=threads)
    interpreter.allocate_tensors()
    if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
        raise RuntimeError("LiteRT did not hand the model to XNNPACK")
    source = interpreter.get_input_details()[0]["index"]
    results = [spec["index"] for spec in interpreter.get_output_details()]

    def run(item: np.ndarray) -> list[np.ndarray]:
        interpreter.set_tensor(source, item)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run


def openvino(path: str, threads: int) -> Run:
    # Blocking this import turns off OpenVINO's telemetry.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    from openvino import Core

    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        # Each worker would pin its threads to the same cores.
        "ENABLE_CPU_PINNING": False,
    }
    request = Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda item: list(request.infer([item], share_inputs=True).values())


def onnx_runtime(path: str, threads: int) -> Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda item: session.run(None, {name: item})


RUNTIMES = {"LiteRT": litert, "OpenVINO": openvino, "ONNX Runtime": onnx_runtime}
