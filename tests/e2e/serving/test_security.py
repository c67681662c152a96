"""Who gets in, and who is told why not."""

import queue
import shutil
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection

import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from certificates import Identity
from harness import FREE_PORTS, ROOT, SHAPES, Daemon, assert_right, make_inputs, noise, run
from repositories import adder, index, write
from tritonclient.utils import InferenceServerException

IMAGE = noise(1, 200, 200, 3)
LOAD = "/v2/repository/models/shapes/load"


def bearer(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def clients(daemon):
    """With the status that each gives for UNAUTHENTICATED and for PERMISSION_DENIED."""
    yield triton, daemon.client, "UNAUTHENTICATED", "PERMISSION_DENIED"
    with triton_http.InferenceServerClient(daemon.http_url.replace("0.0.0.0", "127.0.0.1")) as http:
        yield triton_http, http, "401", "403"


def token_flags(folder):
    write(folder, {"tokens": "\ufeff# users\r\n\tus#er \r\n\r\nother # Bob's", "admins": "admin\n"})
    return "--token-file", folder / "tokens", "--admin-token-file", folder / "admins"


def test_tokens_and_their_rights(tmp_path):
    with Daemon(SHAPES, *token_flags(tmp_path)) as daemon:
        for module, client, unknown, denied in clients(daemon):
            inputs = make_inputs({"image": IMAGE}, module)
            assert client.is_server_live() and client.is_server_ready()
            for token, why in [(None, "no token"), ("us", "not valid"), ("# users", "not valid")]:
                for call, arguments in [
                    (client.infer, ["shapes", inputs]),
                    (client.get_server_metadata, []),
                    (client.get_model_config, ["shapes"]),
                    (client.get_inference_statistics, []),
                    (client.get_model_repository_index, []),
                    (client.unload_model, ["shapes"]),
                ]:
                    with pytest.raises(InferenceServerException, match=f"{unknown}.*{why}"):
                        call(*arguments, headers=bearer(token))
            for token in ("us#er", "other", "admin"):
                assert_right(client.infer("shapes", inputs, headers=bearer(token)), IMAGE)
            for call in (client.unload_model, client.load_model):
                with pytest.raises(InferenceServerException, match=f"{denied}.*admin_token_file"):
                    call("shapes", headers=bearer("other"))
                call("shapes", headers=bearer("admin"))


def test_sighup_revokes_a_token_even_on_an_open_stream(tmp_path):
    def status(token):
        return daemon.http("GET", "/v2", headers=bearer(token))[0]

    with Daemon(SHAPES, *token_flags(tmp_path)) as daemon:
        replies = queue.Queue()
        daemon.client.start_stream(
            lambda result, error: replies.put(error or result), headers=bearer("other")
        )
        daemon.client.async_stream_infer("shapes", make_inputs({"image": IMAGE}))
        assert_right(replies.get(), IMAGE)
        write(tmp_path, {"tokens": "new\ntop secret"})
        daemon.reload()
        assert "tokens:2: a line holds one token" in daemon.log()
        assert "secret" not in daemon.log()
        assert (status("other"), status("new")) == (200, 401)
        write(tmp_path, {"tokens": "new", "admins": ""})
        daemon.reload()
        assert (status("other"), status("new"), status("admin")) == (401, 200, 401)
        daemon.client.async_stream_infer("shapes", make_inputs({"image": IMAGE}))
        assert replies.get().status() == "StatusCode.UNAUTHENTICATED"


@pytest.mark.parametrize("allowed", [False, True])
def test_beyond_loopback_loading_is_off_unless_enabled(allowed):
    with Daemon(SHAPES, "--listen", "0.0.0.0", *["--allow-remote-control"] * allowed) as daemon:
        assert "warning listening beyond this machine with no authentication" in daemon.log()
        for _, client, _, denied in clients(daemon):
            for call in (client.unload_model, client.load_model):
                if allowed:
                    call("shapes")
                    continue
                with pytest.raises(
                    InferenceServerException, match=f"{denied}.*allow_remote_control"
                ):
                    call("shapes")


def test_a_web_page_cannot_load(daemon):
    assert "warning" not in daemon.log()
    assert daemon.http("POST", LOAD)[0] == 200
    for extra in ({}, bearer("made-up")):
        assert daemon.http("POST", LOAD, headers={"Origin": "http://a.example", **extra})[0] == 403


def test_another_site_s_page_can_neither_post_nor_read(daemon):
    own = daemon.http_url
    for headers, status in [
        ({"Origin": f"http://{own}"}, 200),
        ({"Host": "LocalHost.:1"}, 200),
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        *(({"Origin": o}, 403) for o in ("http://a.example", "null", "http://127.0.0.1:1")),
        *(({"Host": h}, 403) for h in ("a.example", "127.0.0.1.a.example", "localhost.a.example")),
        ({"Host": "a.example", "Origin": "http://a.example"}, 403),
    ]:
        answer = daemon.http("POST", "/v2/repository/index", headers=headers)
        assert answer[0] == status, headers
        assert status == 200 or "allowed_hosts" in answer[1]["error"]
    with closing(HTTPConnection(daemon.metrics_url.split("/")[2])) as metrics:
        metrics.request("GET", "/metrics", headers={"Host": "a.example"})
        assert metrics.getresponse().status == 403


def test_a_proxy_s_name_needs_the_setting_or_tokens(tmp_path):
    proxied = {"Host": "nvr.example", "Origin": "https://app.example:8443"}
    with Daemon(SHAPES, "--allowed-hosts", "nvr.example,app.example:8443") as daemon:
        assert daemon.http("GET", "/v2", headers=proxied)[0] == 200
        assert daemon.http("GET", "/v2", headers={"Origin": "https://app.example"})[0] == 403
        assert daemon.http("POST", LOAD, headers=proxied)[0] == 403
    with Daemon(SHAPES, *token_flags(tmp_path)) as daemon:
        assert daemon.http("GET", "/v2", headers=proxied | bearer("other"))[0] == 200


def test_a_name_never_leaves_the_repository(tmp_path):
    write(tmp_path, {"in/a/1/model.onnx": adder(1), "out/1/model.onnx": adder(2)})
    with Daemon(tmp_path / "in") as daemon:
        for name in ("..", "../out", "a/../../out", str(tmp_path / "out"), "..\\out"):
            for call in (daemon.client.load_model, daemon.client.unload_model):
                with pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*is a path"):
                    call(name)
        for name, status in [("..", 400), ("%2e%2e%2Fout", 400), ("../out", 404), ("a%00", 404)]:
            assert daemon.http("POST", f"/v2/repository/models/{name}/load")[0] == status
        assert list(index(daemon)) == [("a", "1")]


def over_grpc(daemon, authority, identity):
    own = (
        {"certificate_chain": identity.certificate, "private_key": identity.key} if identity else {}
    )
    with triton.InferenceServerClient(
        daemon.url.replace("0.0.0.0", "127.0.0.1"),
        ssl=True,
        root_certificates=authority.certificate,
        channel_args=[("grpc.use_local_subchannel_pool", 1)],
        **own,
    ) as client:
        assert_right(
            client.infer("shapes", make_inputs({"image": IMAGE}), headers=bearer("t")), IMAGE
        )


def over_http(daemon, authority, identity):
    context = ssl.create_default_context(cafile=authority.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if identity:
        context.load_cert_chain(identity.certificate, identity.key)
    body, size = triton_http.InferenceServerClient.generate_request_body(
        make_inputs({"image": IMAGE}, triton_http)
    )
    with closing(HTTPSConnection(daemon.http_url, context=context)) as connection:
        for _ in range(2):
            headers = {"Inference-Header-Content-Length": size, **bearer("t")}
            connection.request("POST", "/v2/models/shapes/infer", body, headers)
            response = connection.getresponse()
            length = int(response.getheader("Inference-Header-Content-Length"))
            assert_right(
                triton_http.InferResult.from_response_body(response.read(), header_length=length),
                IMAGE,
            )


def assert_refused(daemon, authority, identity, alert):
    with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
        over_grpc(daemon, authority, identity)
    with pytest.raises(ssl.SSLError, match=alert):
        over_http(daemon, authority, identity)


def assert_served(daemon, authority, identity):
    over_grpc(daemon, authority, identity)
    over_http(daemon, authority, identity)


def test_tls_and_a_new_certificate_at_sighup(tmp_path):
    old, new = Identity(tmp_path, "old"), Identity(tmp_path, "new")
    server = Identity(tmp_path, "server", Identity(tmp_path, "intermediate", old))
    server.certificate.write_bytes(b"\xef\xbb\xbf" + server.chain.replace(b"\n", b"\r\n"))
    with Daemon(SHAPES, "--tls-cert", server.certificate, "--tls-key", server.key) as daemon:
        assert_served(daemon, old, None)
        assert daemon.http("GET", "/v2") == (400, {"error": "this port speaks TLS; use https"})
        with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
            daemon.client.is_server_live()
        renewed = Identity(tmp_path, "renewed", new)
        shutil.copy(renewed.certificate, server.certificate)
        daemon.reload()
        assert "is not the key of the first certificate" in daemon.log()
        assert_served(daemon, old, None)
        shutil.copy(renewed.key, server.key)
        daemon.reload()
        assert_served(daemon, new, None)
        assert_refused(daemon, old, None, "CERTIFICATE_VERIFY_FAILED")


def test_mutual_tls_with_the_example_config(tmp_path):
    secrets = write(tmp_path / "config/secrets", {"tokens": "t", "admin-tokens": "a"})
    shutil.copy(ROOT / "config/secured.textproto", tmp_path / "config")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    server, ours, theirs = (Identity(secrets, name) for name in ("server", "clients-ca", "other"))
    member, stranger = Identity(secrets, "member", ours), Identity(secrets, "stranger", theirs)
    with Daemon(
        "--config", tmp_path / "config/secured.textproto", "--listen", "127.0.0.1"
    ) as daemon:
        assert_served(daemon, server, member)
        assert_refused(daemon, server, None, "CERTIFICATE_REQUIRED")
        assert_refused(daemon, server, stranger, "UNKNOWN_CA")
        shutil.copy(theirs.certificate, ours.certificate)
        daemon.reload()
        assert_served(daemon, server, stranger)
        assert_refused(daemon, server, member, "UNKNOWN_CA")


@pytest.mark.parametrize("check", [FREE_PORTS, ["--check-config"]])
def test_a_broken_secret_stops_the_start(tmp_path, check):
    server = Identity(tmp_path, "server")
    for flags, message in [
        (["--token-file", tmp_path / "gone"], "token_file: cannot read"),
        (["--tls-cert", server.key, "--tls-key", server.key], "must hold certificates"),
        (["--tls-cert", server.certificate, "--tls-key", server.certificate], "a private key"),
    ]:
        result = run("inferryd", SHAPES, *flags, *check)
        assert result.returncode == 1
        assert message in result.stderr
