"""The part of protos/inference.proto that the clients use.

The classes are in a pool of their own: generated ones would clash with tritonclient's, and tie the
package to one version of protobuf. On the wire, a map is a list of entries.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_MODEL = {"name": (1, "string"), "version": (2, "string")}
_READY = {"ready": (1, "bool")}
_INFER = {
    "model_name": (1, "string"),
    "model_version": (2, "string"),
    "parameters": (4, "Entry[]"),
}

_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Parameter": {
        "bool": (1, "bool"),
        "int": (2, "int64"),
        "str": (3, "string"),
        "float": (4, "double"),
    },
    "Entry": {"key": (1, "string"), "value": (2, "Parameter")},
    "Named": {"name": (1, "string")},
    "Tensor": {"name": (1, "string"), "datatype": (2, "string"), "shape": (3, "int64[]")},
    "ServerLiveRequest": {},
    "ServerLiveResponse": {},
    "ServerReadyRequest": {},
    "ServerReadyResponse": _READY,
    "ModelReadyRequest": _MODEL,
    "ModelReadyResponse": _READY,
    "ModelMetadataRequest": _MODEL,
    "ModelMetadataResponse": {
        "name": (1, "string"),
        "versions": (2, "string[]"),
        "platform": (3, "string"),
        "inputs": (4, "Tensor[]"),
        "outputs": (5, "Tensor[]"),
    },
    "ModelInferRequest": {
        **_INFER,
        "inputs": (5, "Tensor[]"),
        "outputs": (6, "Named[]"),
        "raw_input_contents": (7, "bytes[]"),
    },
    "ModelInferResponse": {
        **_INFER,
        "outputs": (5, "Tensor[]"),
        "raw_output_contents": (6, "bytes[]"),
    },
    "RepositoryIndexRequest": {"ready": (2, "bool")},
    "RepositoryIndexResponse": {"models": (1, "Named[]")},
}


def _build_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="inferry.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spelling) in fields.items():
            kind = spelling.removesuffix("[]")
            label = "LABEL_OPTIONAL" if kind == spelling else "LABEL_REPEATED"
            form = {"type": f"TYPE_{kind.upper()}"}
            if kind in _MESSAGES:
                form = {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
            message.field.add(name=name, number=number, label=label, **form)
    classes: dict[str, Any] = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return classes


CLASSES = _build_classes()
