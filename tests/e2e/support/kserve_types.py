"""Checks manifests against the types of KServe's Python client, which itself ignores a wrong key.

It is a program, since the protobuf messages of kserve and tritonclient cannot share a process.
"""

import re
import sys
from pathlib import Path

import kserve.models
import kubernetes.client
import yaml


def check(value, type_name):
    if match := re.fullmatch(r"(?i)list\[(.*)\]", type_name):
        assert isinstance(value, list), value
        for item in value:
            check(item, match[1])
    elif type_name.lower().startswith("dict"):
        assert isinstance(value, dict), value
    elif type_name in ("str", "int", "bool"):
        assert type(value).__name__ == type_name, value
    elif type_name != "object":
        model = getattr(kserve.models, type_name, None) or getattr(kubernetes.client, type_name)
        types = {key: model.openapi_types[name] for name, key in model.attribute_map.items()}
        for key, item in value.items():
            assert key in types, f"{type_name} has no {key}"
            check(item, types[key])


if __name__ == "__main__":
    for path in sys.argv[1:]:
        manifest = yaml.safe_load(Path(path).read_text())
        group, version = manifest["apiVersion"].split("/")
        assert group == kserve.constants.KSERVE_GROUP
        check(manifest, version.capitalize() + manifest["kind"])
