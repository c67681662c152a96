"""The files in deploy/monitoring, with a real Prometheus that scrapes a real daemon."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest
import yaml
from harness import ROOT, SHAPES, UNTIL_FULL, Daemon, get, noise, substitute, wait_until
from repositories import ROW, adder, write
from tritonclient.utils import InferenceServerException

MONITORING = ROOT / "deploy/monitoring"
(GROUP,) = yaml.safe_load((MONITORING / "inferry.rules.yml").read_text())["groups"]
ALERTS = {rule["alert"] for rule in GROUP["rules"] if "alert" in rule}
RECORDS = [rule["record"] for rule in GROUP["rules"] if "record" in rule]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
IMAGE = noise(1, 16, 16, 3)


class Prometheus:
    def __init__(self, address, instance):
        self.address, self.instance, self.start = address, instance, time.time()

    def api(self, path, **parameters):
        status, text = get(self.address, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, (parameters, text)
        return json.loads(text)["data"]

    def now(self, query):
        time.sleep(0.05)  # This is polled.
        return self.api("query", query=query)["result"]

    def graph(self, query):
        """The labels of the lines that a graph of the whole run would show."""
        lines = self.api("query_range", query=query, start=self.start, end=time.time(), step=1)
        return [
            line["metric"]
            for line in lines["result"]
            if any(math.isfinite(float(value)) for _, value in line["values"])
        ]

    def firing(self):
        return {s["metric"]["alertname"] for s in self.now('ALERTS{alertstate="firing"}')}

    def wait_for_rules(self):
        """Until the rules have seen what was scraped so far. The round under way may not have."""
        rounds = set()

        def has_moved_on():
            time.sleep(0.05)
            rounds.add(self.api("rules")["groups"][0]["lastEvaluation"])
            return len(rounds) > 3

        wait_until(has_moved_on)


@contextmanager
def watching(daemon, prometheus, folder):
    """Runs the shipped files, with the daemon's address and at a faster pace."""
    instance = urlsplit(daemon.metrics_url).netloc
    shutil.copytree(MONITORING, folder, dirs_exist_ok=True)
    for name, changes in [
        ("prometheus.yml", {"15s": "1s"}),
        ("targets.yml", {"127.0.0.1:8002": instance}),
    ]:
        (folder / name).write_text(substitute((MONITORING / name).read_text(), changes))
    command = [prometheus, "--config.file=prometheus.yml", "--web.listen-address=127.0.0.1:0"]
    log = folder / "log"
    with (
        log.open("w") as stderr,
        subprocess.Popen(
            [*command, "--storage.tsdb.path=data"], cwd=folder, stderr=stderr
        ) as process,
    ):

        def address():
            text = log.read_text()
            assert process.poll() is None, text
            return "ready to receive" in text and re.search(r'"Listening on".*address=(\S+)', text)

        try:
            server = Prometheus(wait_until(address)[1], instance)
            wait_until(lambda: server.now("up == 1"))
            yield server
        finally:
            process.kill()


@pytest.fixture(scope="module")
def watched(daemon, prometheus, tmp_path_factory):
    """Has seen both devices at work."""
    with (
        watching(daemon, prometheus, tmp_path_factory.mktemp("prometheus")) as server,
        ThreadPoolExecutor(4) as pool,
    ):

        def has_seen_both():
            list(pool.map(lambda _: daemon.infer("shapes", noise(8, 64, 64, 3)), range(8)))
            return len(server.now("rate(inferry_device_compute_seconds_count[5m]) > 0")) == 2

        wait_until(has_seen_both)
        server.wait_for_rules()
        yield server


def fill_in(query, instance=".*", model=".*"):
    """As Grafana does."""
    for name, value in [("instance", instance), ("model", model), ("__rate_interval", "5m")]:
        query = query.replace(f"${name}", value)
    return query


def check(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_promtool_accepts_the_config_and_the_rules_pass_their_tests(promtool):
    check(promtool, "check", "config", MONITORING / "prometheus.yml")
    check(promtool, "test", "rules", MONITORING / "inferry.rules.test.yml")


def test_each_alert_is_documented_and_tested_both_firing_and_silent():
    tests = yaml.safe_load((MONITORING / "inferry.rules.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", [])]
    assert {(case["alertname"], "exp_alerts" in case) for case in cases} == {
        (alert, fires) for alert in ALERTS for fires in (False, True)
    }
    assert set(re.findall(r"`(Inferry\w+)`", (ROOT / "docs/operations.md").read_text())) == ALERTS


def test_promtool_finds_no_fault_with_the_metrics(promtool, daemon):
    daemon.infer("shapes", IMAGE)
    _, page = get(urlsplit(daemon.metrics_url).netloc, "/metrics")
    assert "inferry_requests_total" in page
    assert check(promtool, "check", "metrics", input=page) == ""
    # It does not ask for one prefix.
    assert all(sample.name.startswith("inferry_") for sample in daemon.samples())


@pytest.mark.parametrize("title", PANELS)
def test_each_query_of_the_dashboard_has_data_and_follows_the_variables(watched, title):
    panel = PANELS[title]
    assert panel["datasource"]["uid"] == "${datasource}"
    assert panel["targets"]
    for target in panel["targets"]:
        query = target["expr"]
        assert watched.graph(fill_in(query))
        lines = watched.graph(fill_in(query, watched.instance, "shapes"))
        assert lines
        in_legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        assert all(line.keys() >= in_legend for line in lines)
        assert len({tuple(line[label] for label in in_legend) for line in lines}) == len(lines)
        if title in ("H2D", "Compute", "D2H"):
            assert title.lower() in query
            assert {line["device"] for line in lines} == {"cpu0.0", "cpu0.1"}
        assert not watched.graph(fill_in(query, instance="another"))


def test_the_dashboard_s_variables_offer_what_is_there(watched):
    offered = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            offered[variable["name"]] = watched.api(
                f"label/{label}/values", **{"match[]": fill_in(series)}
            )
    assert offered == {"instance": [watched.instance], "model": ["shapes"]}


@pytest.mark.parametrize("name", RECORDS)
def test_each_recording_rule_has_data(watched, name):
    assert watched.graph(f"last_over_time({name}[5m])")


def test_the_rules_read_only_series_that_exist_and_a_healthy_daemon_raises_no_alert(watched):
    read = {
        name
        for rule in GROUP["rules"]
        for name in re.findall(r"[\w:]*inferry_[\w:]+", rule["expr"])
    }
    assert read <= set(watched.api("label/__name__/values"))
    assert {rule["health"] for rule in watched.api("rules")["groups"][0]["rules"]} == {"ok"}
    assert watched.firing() == set()


def test_real_trouble_raises_the_alerts(prometheus, tmp_path):
    (tmp_path / "config").write_text("max_queue_items: 1")
    with (
        Daemon(SHAPES, "--config", tmp_path / "config", *UNTIL_FULL) as daemon,
        watching(daemon, prometheus, tmp_path) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        for restarts in range(1, 7):
            os.kill(daemon.workers()["cpu0"], signal.SIGKILL)
            wait_until(lambda n=restarts: daemon.metric("inferry_worker_restarts_total") == n)
            wait_until(lambda: daemon.metric("inferry_model_warm") == 1)
        assert wait_until(server.firing) == {"InferryRestartLoop"}

        # The very first refusal must show.
        waiting = pool.submit(daemon.request, "shapes", IMAGE)
        wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
        with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
            daemon.infer("shapes", IMAGE)
        assert daemon.metric("inferry_queue_full_total", model="shapes") == 1
        wait_until(lambda: "InferryQueueFull" in server.firing())
        wait_until(lambda: server.now('ALERTS{alertname="InferryFailures"}'))

        daemon.process.terminate()
        waiting.result()
        assert daemon.process.wait() == 0
        wait_until(lambda: server.now('ALERTS{alertname="InferryDown"}'))


def test_other_refusals_do_not_count_as_a_full_queue():
    with Daemon(SHAPES) as daemon:
        assert daemon.metric("inferry_requests_total", model="shapes", code="UNAVAILABLE") == 0
        assert daemon.metric("inferry_requests_total", model="", code="NOT_FOUND") == 0

        def is_refused():
            try:
                daemon.request("shapes", noise(8, 64, 64, 3), timeout=1)
            except InferenceServerException:
                return True

        wait_until(is_refused)
        assert daemon.metric("inferry_requests_total", model="shapes", code="UNAVAILABLE") == 1
        assert daemon.metric("inferry_queue_full_total") == 0


def test_a_displaced_request_counts_as_a_full_queue(tmp_path):
    write(tmp_path, {"one.onnx": adder(1), "config": "max_queue_items: 1"})
    with (
        ThreadPoolExecutor(2) as pool,
        Daemon(tmp_path, "--config", tmp_path / "config", *UNTIL_FULL) as daemon,
    ):
        displaced = pool.submit(daemon.request, "one", ROW)
        wait_until(lambda: daemon.metric("inferry_queue_items") == 1)
        pool.submit(daemon.request, "one", ROW, priority=1)
        assert "a more urgent request took its place" in str(displaced.exception())
        assert daemon.metric("inferry_queue_full_total", model="one") == 1


def test_a_failed_load_shows_until_the_model_is_mended_unloaded_or_deleted(tmp_path):
    def failures():
        samples = daemon.samples()
        return {
            s.labels["model"]: s.value for s in samples if s.name == "inferry_model_load_failed"
        }

    broken = {"b.onnx": "junk", "c/config.pbtxt": "{", "d.onnx": "junk"}
    with Daemon(write(tmp_path, {"a.onnx": adder(1), **broken})) as daemon:
        assert failures() == {"a": 0, "b": 1, "c": 1, "d": 1}
        write(tmp_path, {"a.onnx": "junk", "b.onnx": adder(1)})
        daemon.client.unload_model("c")
        (tmp_path / "d.onnx").unlink()
        daemon.reload()
        assert failures() == {"a": 1, "b": 0}
