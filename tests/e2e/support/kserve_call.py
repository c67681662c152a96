"""Sends the image on standard input with KServe's client, and prints the output. Both are JSON.

It is a program of its own, as that client and tritonclient cannot share a process.
"""

import asyncio
import json
import sys

import kserve
import numpy as np


async def main(protocol, address, form):
    image = np.float32(json.load(sys.stdin))
    tensor = kserve.InferInput("image", list(image.shape), "FP32")
    tensor.set_data_from_numpy(image, binary_data=form == "binary")
    parameters = {"binary_data_output": form == "binary"}
    request = kserve.InferRequest("shapes", [tensor], request_id="7", parameters=parameters)
    if protocol == "grpc":
        client, url, named = kserve.InferenceGRPCClient(address), [], {}
    else:
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        url, named = [f"http://{address}"], {"model_name": "shapes"}
    assert await client.is_server_live(*url) and await client.is_server_ready(*url)
    assert await client.is_model_ready(*url, "shapes")
    assert not await client.is_model_ready(*url, "other")
    response = await client.infer(*url, request, **named)
    await client.close()
    assert response.id == "7"
    print(json.dumps(response.outputs[0].as_numpy().tolist()))


asyncio.run(main(*sys.argv[1:]))
