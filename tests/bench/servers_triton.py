"""The model that servers.py gives Triton's Python backend, the only one in NVIDIA's wheel."""

import json
from typing import Any

import triton_python_backend_utils as backend
from servers_runtime import RUNTIMES


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        config = json.loads(arguments["model_config"])
        given = {key: value["string_value"] for key, value in config["parameters"].items()}
        self._run = RUNTIMES[given["runtime"]](given["path"], int(given["threads"]))

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        outputs = self._run(request.inputs()[0].as_numpy())
        return backend.InferenceResponse(
            [backend.Tensor(f"output_{i}", array) for i, array in enumerate(outputs)]
        )
