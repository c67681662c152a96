"""`inferry pull`, against a hub on loopback. The tests of real models use the real one."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import run
from text_models import small_folder


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, headers = self.server, {}
        if "/revision/" in self.path:
            body = b'{"sha": "abc"}'
        elif "/tree/abc" in self.path:
            is_first = "cursor" not in self.path
            body = json.dumps([self.entry(n) for n in list(hub.files)[is_first::2]]).encode()
            headers = {"Link": f'<{hub.url}{self.path}&cursor=1>; rel="next"'} if is_first else {}
        else:
            name = self.path.split("/resolve/abc/")[1]
            hub.asked.append(name)
            body = hub.files[name]
        self.send_response(200 if self.headers["Authorization"] == "Bearer secret" else 401)
        for key, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(hub.spoil(body) if self.path.endswith("abc/model.safetensors") else body)

    def entry(self, name):
        data = self.server.files[name]
        blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
        large = {"lfs": {"oid": hashlib.sha256(data).hexdigest()}} if "safet" in name else {}
        return {"type": "file", "path": name, "size": len(data), "oid": blob, **large}

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    source = small_folder(
        tmp_path / "source", dense=True, files={"README.md": "", "model.onnx": "x"}
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {str(p.relative_to(source)): p.read_bytes() for p in source.rglob("*.*")}
        server.url, server.asked, server.spoil = f"http://127.0.0.1:{server.server_port}", [], bytes
        server.folder = tmp_path / "inferry/owner/name"
        variables = {"HF_ENDPOINT": server.url, "XDG_DATA_HOME": str(tmp_path), "no_proxy": "*"}
        server.pull = lambda name="owner/name", token="secret": run(
            "inferry", "pull", name, HF_TOKEN=token, **variables
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("[!.]*.*")}


def test_only_needed_files_come_and_only_once(hub):
    assert hub.pull().stdout == f"{hub.folder}\n"
    needed = {n: d for n, d in hub.files.items() if n not in ("README.md", "model.onnx")}
    assert files_in(hub.folder) == needed and sorted(hub.asked) == sorted(needed)
    (hub.folder / "notes.txt").write_text("mine")
    gone = "config_sentence_transformers.json"
    del hub.files[gone], needed[gone], hub.asked[:]
    hub.files["config.json"] = needed["config.json"] = needed["config.json"] + b" "
    assert hub.pull().returncode == 0
    assert files_in(hub.folder) == needed | {"notes.txt": b"mine"}
    assert hub.asked == ["config.json"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(lambda data: data[:-9], "cannot get"), (lambda data: data[::-1], "does not have the hash")],
)
def test_a_failed_pull_leaves_no_model(hub, spoil, words):
    hub.spoil = spoil
    assert words in hub.pull().stderr and not hub.folder.exists()
    hub.spoil, hub.asked = bytes, []
    assert hub.pull().returncode == 0 and hub.asked == ["model.safetensors"]


def test_refusals(hub):
    assert "set HF_TOKEN" in hub.pull(token="").stderr
    for name in ("name", "../name", "a/b/c"):
        assert "OWNER/NAME" in hub.pull(name).stderr
    hub.folder.mkdir(parents=True)
    assert "was not pulled" in hub.pull().stderr
