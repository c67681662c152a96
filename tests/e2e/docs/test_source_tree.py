"""Faults in the sources that neither the compiler nor the linker reports."""

import functools
import re
from collections import defaultdict

from harness import ROOT

UNNAMED_NAMESPACE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.MULTILINE | re.DOTALL)
TYPE = re.compile(r"^(?:struct|class|enum class|enum) (\w+)(?: final)?(?: :[^:]| \{)", re.M)
FOLDERS = ("clients", "engine", "scheduler", "server")
OWN_INCLUDE = re.compile(rf'^#include "((?:{"|".join(FOLDERS)})/.*)"', re.M)


def sources():
    return [p for f in FOLDERS for p in (ROOT / f).rglob("*") if p.suffix in (".h", ".cc")]


def test_no_two_types_share_a_name():
    """In one program, such as the command, their inline functions would replace each other."""
    files = defaultdict(list)
    for path in sources():
        text = UNNAMED_NAMESPACE.sub("", path.read_text())
        namespace = re.search(r"^namespace ([\w:]+) \{", text, re.MULTILINE)
        for name in TYPE.findall(text):
            files[f"{namespace[1] if namespace else ''}::{name}"].append(path)
    assert len(files) > 200
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


# Each may include only itself and those before it. The longest match counts.
LAYERS = [
    *(f"engine/{name}/" for name in ("base", "tensor", "device", "graph", "passes", "memory")),
    *(
        f"engine/{name}/"
        for name in ("opencl", "simulation", "import", "kernels", "session", "tuning")
    ),
    *(f"scheduler/{name}/" for name in ("api", "ipc", "policy", "batching", "devices")),
    *("scheduler/supervisor/", "scheduler/loading/", "scheduler/scheduler.", "scheduler/worker/"),
    *("server/base/", "server/servable/", "server/vision/codecs/", "server/vision/preprocess/"),
    *("server/vision/postprocess/", "server/vision/", "server/text/tokenizer/", "server/text/"),
    *(f"server/{name}/" for name in ("config", "metrics", "model", "stages", "repository")),
    *("server/service/", "server/kserve/"),
    *(f"server/frontends/{name}/" for name in ("net", "security", "page", "grpc", "http")),
    *("server/daemon/", "clients/c/", "clients/cpp/"),
    *("clients/cli/io/", "clients/cli/remote/", "clients/cli/local/", "clients/cli/"),
]
# The daemon loads no driver and parses no model.
DAEMON = {n for n in LAYERS if n.startswith(("scheduler/", "server/"))} - {"scheduler/worker/"}
FOR_THE_DAEMON = DAEMON | set(LAYERS[:3])


def layer_of(path):
    path = path.replace("engine/ops/", "engine/graph/")
    return max((layer for layer in LAYERS if path.startswith(layer)), key=len)


def test_includes_point_down_the_layers():
    includes = {
        (str(path.relative_to(ROOT)), header)
        for path in sources()
        for header in OWN_INCLUDE.findall(path.read_text())
    }
    assert len(includes) > 1000
    for source, header in includes:
        own, other = layer_of(source), layer_of(header)
        assert LAYERS.index(other) <= LAYERS.index(own), f"{source} includes {header}"
        assert own not in DAEMON or other in FOR_THE_DAEMON, f"{source} includes {header}"


def test_the_request_path_knows_no_protocol():
    """Not even through other headers. Only config.pbtxt's schema reaches the service."""

    @functools.cache
    def reached_from(path):
        headers = set(re.findall(r'(?m)^#include "(.*)"', (ROOT / path).read_text()))
        return headers.union(*(reached_from(h) for h in headers if (ROOT / h).exists()))

    assert "protos/inference.pb.h" in reached_from("server/frontends/http/routes.cc")
    for path in (path.relative_to(ROOT).as_posix() for path in sources()):
        layer = layer_of(path)
        if layer in DAEMON and LAYERS.index(layer) < LAYERS.index("server/kserve/"):
            assert not any("protos/inference" in h for h in reached_from(path)), path
        if path.startswith(("server/servable/", "server/vision/")):
            assert "protos/model_config.pb.h" not in reached_from(path), path
