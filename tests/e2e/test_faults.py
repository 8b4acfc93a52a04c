"""An API server that stumbles, and engines that misbehave."""

import json
import signal
import sys
from collections import Counter

import psutil
import pytest

from tests.support import configmap, deployment, manifest, wait_until
from tests.support.checks import names, script
from tests.support.faults import DROP, faulty


@pytest.mark.parametrize("status", [429, 503, DROP], ids=["429", "503", "reset"])
def test_passing_faults_are_retried(status, app, cluster, ns, tmp_path):
    seen = Counter()

    def once_for_each_write(request):
        key = request.command, request.path
        seen[key] += 1
        return status if seen[key] == 1 and request.command != "GET" and "configmaps" in request.path else None

    with faulty(cluster, tmp_path, once_for_each_write) as kubeconfig:
        app.deploy([configmap()], "--kubeconfig", kubeconfig)

    assert (
        names(cluster, ns) == {"settings"} and max(count for (method, _), count in seen.items() if method != "GET") > 1
    )


def test_a_permanent_fault_is_not_retried(kw, cluster, ns, tmp_path):
    seen = []
    with faulty(
        cluster,
        tmp_path,
        lambda request: (seen.append(1) or 422) if "leases" in request.path and request.command == "POST" else None,
    ) as kubeconfig:
        assert (
            kw("delete", "-a", "demo", "-n", ns, "--kubeconfig", kubeconfig, "-o", "json", expect=1).error["code"]
            == "rejected"
        )
    assert len(seen) == 1


def test_watches_survive_a_dropped_connection_and_an_expired_version(kw, cluster, ns, tmp_path):
    watches = []

    def stumble(request):
        if "watch=true" in request.path and "deployments" in request.path:
            watches.append(request.path)
            request.lifetime = 0.5
            return 410 if len(watches) == 2 else None
        return None

    with faulty(cluster, tmp_path, stumble) as kubeconfig:
        source = manifest(deployment("web", "slow-4"))
        kw(
            "deploy",
            "-a",
            "demo",
            "-n",
            ns,
            "--engine",
            "kubectl",
            "-f",
            "-",
            "--kubeconfig",
            kubeconfig,
            input=source,
            expect=0,
        )
    assert len(watches) > 3


def test_one_api_group_that_is_down(app, cluster, ns, tmp_path):
    policy = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web"},
        "spec": {"maxUnavailable": 1},
    }
    user = app.but(name="user")
    user.deploy([policy, configmap("users")])

    def stale(request, body):
        if request.path.partition("?")[0] != "/apis" or b'"items"' not in body:
            return body
        index = json.loads(body)
        [group] = [each for each in index["items"] if each["metadata"]["name"] == "policy"]
        group["versions"] = [{"version": "v1", "freshness": "Stale"}]
        return json.dumps(index).encode()

    with faulty(
        cluster, tmp_path, lambda request: 503 if request.path.startswith("/apis/policy") else None, stale
    ) as kubeconfig:
        assert "policy/v1" in app.deploy([configmap()], "--kubeconfig", kubeconfig).app["warnings"][0]
        assert "policy/v1" in user.deploy([configmap("users")], "--kubeconfig", kubeconfig, expect=4).error["message"]

    user.deploy([configmap("users")])
    assert names(cluster, ns, "PodDisruptionBudget", "policy/v1") == set()


@pytest.fixture
def stand_in(kw, ns, tmp_path):
    """Starts a deploy with a script in the place of kapp."""

    def start(body, *flags):
        (tmp_path / "app.yaml").write_text(manifest(configmap()))
        env = {"KAPPWRAP_KAPP": script(tmp_path / "kapp", body)}
        return kw.start("deploy", "-a", "demo", "-n", ns, "-f", "app.yaml", *flags, env=env)

    return start


STUBBORN = "trap '' TERM; sleep 600 & printf 'no newline yet'; wait"


def test_output_arrives_while_the_engine_runs_and_a_stubborn_tree_is_killed(stand_in, kw):
    run = stand_in(f"setsid sleep 600 & {STUBBORN}", "-o", "jsonl")
    assert run.wait_for(kind="output")["output"]["text"] == "no newline yet"

    run.signal(signal.SIGTERM)

    run.wait(expect=143)
    wait_until(lambda: not kw.strays(), "the tree's end", 5)


def test_a_second_signal_skips_the_grace(stand_in, tmp_path):
    run = stand_in("trap 'touch told; sleep 3; touch finished' TERM; echo up; sleep 600 & wait", "-o", "jsonl")
    run.wait_for(kind="output")
    run.signal(signal.SIGINT)
    wait_until((tmp_path / "told").exists, "the first signal")
    run.signal(signal.SIGINT)
    run.wait(expect=130)
    assert not (tmp_path / "finished").exists()


def test_nothing_outlives_sigkill(stand_in, kw):
    run = stand_in(STUBBORN, "-o", "jsonl")
    run.wait_for(kind="output")
    assert kw.strays() and kw.leftovers()
    run.kill()
    wait_until(lambda: not kw.strays() and not kw.leftovers(), "the end of all that it left", 10)


def test_the_deadline_stops_the_engine(stand_in):
    assert stand_in("sleep 600", "--timeout", "4s", "-o", "json").wait(expect=124).error["code"] == "timeout"


def test_an_engines_garbage_is_an_engine_failure(stand_in):
    error = stand_in(r"printf '\377\376 \033[2J bad' >&2; exit 7", "-o", "json").wait(expect=1).error
    assert error["code"] == "engine_failed" and "bad" in error["message"]


def test_the_engines_argv_and_raw_options(stand_in, tmp_path):
    assert (
        "--kubeconfig" in stand_in("true", "--raw-option=--kubeconfig=x", "-o", "json").wait(expect=2).error["message"]
    )
    stand_in('echo "$@" > argv; exit 1', "--raw-option=--apply-concurrency=3").wait(expect=1)
    argv = (tmp_path / "argv").read_text().split()
    assert argv[:2] == ["deploy", "--app=demo.app"] and argv[-1] == "--apply-concurrency=3"


@pytest.mark.slow
def test_a_flood_of_output_leaves_memory_bounded(stand_in):
    run = stand_in(f"#!{sys.executable}\nfor _ in range(2**20): print('x' * 1023)\nexit(1)")
    process, peak = psutil.Process(run.pid), 0
    while run.process.poll() is None:
        peak = max(peak, process.memory_info().rss)
    assert run.wait(expect=1) and peak < 256 * 2**20
