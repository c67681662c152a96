"""The model that servers.py gives MLServer.

Each tensor travels as one BYTES element. MLServer would turn any other type into a Python list of
numbers, which takes longer than the model does.
"""

import numpy as np
from mlserver import MLModel
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput
from servers_runtime import RUNTIMES


class Model(MLModel):
    async def load(self) -> bool:
        self._given = given = self.settings.parameters.extra
        self._run = RUNTIMES[given["runtime"]](given["path"], given["threads"])
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        results = [
            self._run(np.frombuffer(item, self._given["dtype"]).reshape(self._given["shape"]))
            for item in payload.inputs[0].data
        ]
        outputs = [
            ResponseOutput(
                name=f"output_{i}",
                shape=[len(arrays)],
                datatype="BYTES",
                data=[array.tobytes() for array in arrays],
            )
            for i, arrays in enumerate(zip(*results, strict=True))
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)
