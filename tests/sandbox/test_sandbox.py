"""The sandbox tells users apart, survives its API server, and leaves nothing behind."""

import os
import socket
import ssl
import sys
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from devkit import ports
from devkit.sandbox import PROCESSES

from tests.support import ROOT, ApiError, Sandbox, configmap, crd, pod, service_account, wait_until


def test_the_audit_log_tells_users_apart_and_hides_other_seats(cluster, ns, tmp_path):
    for obj in service_account("reader", ns, rules=[]):
        cluster.api.create(obj)
    logins = {"account": {"token": cluster.api.token("reader", ns)}, "person": cluster.client_certificate("someone")}
    for name, user in logins.items():
        (tmp_path / name).write_text(cluster.kubeconfig_text(**user))
    cluster.api.create(configmap("before"), ns)
    mark = cluster.audit.mark()

    cluster.api.create(configmap("after"), ns)
    Sandbox(cluster.folder).api.create(configmap("elsewhere"), ns)
    for kubeconfig in (cluster.caller_kubeconfig, tmp_path / "account", tmp_path / "person"):
        cluster.kubectl("get", "configmap", "after", "-n", ns, kubeconfig=kubeconfig, check=False)

    assert [(e.user, e.name, e.code, e.is_write) for e in cluster.audit.since(mark, namespace=ns)] == [
        ("admin", "after", 201, True),
        ("caller", "after", 200, False),
        (f"system:serviceaccount:{ns}:reader", "after", 403, False),
        ("someone", "after", 403, False),
    ]


ELSEWHERE = {"service": {"namespace": "default", "name": "absent"}}
HOOK = {"name": "a.example.test", "clientConfig": ELSEWHERE, "sideEffects": "None", "admissionReviewVersions": ["v1"]}
WEBHOOK = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingWebhookConfiguration",
    "metadata": {"name": "elsewhere"},
    "webhooks": [HOOK],
}
API_SERVICE = {
    "apiVersion": "apiregistration.k8s.io/v1",
    "kind": "APIService",
    "metadata": {"name": "v1.example.test"},
    "spec": {"group": "example.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, **ELSEWHERE},
}
CONVERTED = crd("example.test")
CONVERTED["spec"]["conversion"] = {
    "strategy": "Webhook",
    "webhook": {"clientConfig": ELSEWHERE, "conversionReviewVersions": ["v1"]},
}


def dry_run(cluster, obj):
    return cluster.api.request("POST", cluster.api.path(obj["apiVersion"], obj["kind"]), obj, dryRun="All")


@pytest.mark.parametrize("obj", [WEBHOOK, API_SERVICE, CONVERTED], ids=lambda obj: obj["kind"])
def test_what_would_make_the_server_call_a_service_is_refused(cluster, obj):
    with pytest.raises(ApiError, match="the sandbox may call only"):
        dry_run(cluster, obj)


@pytest.mark.parametrize(
    "obj",
    [
        pytest.param(WEBHOOK | {"webhooks": [HOOK | {"clientConfig": {"url": "https://127.0.0.1:1/"}}]}, id="webhook"),
        pytest.param(crd("example.test"), id="plain-crd"),
    ],
)
def test_what_stays_on_this_machine_is_accepted(cluster, obj):
    assert dry_run(cluster, obj)["kind"] == obj["kind"]


def test_the_node_carries_on_after_a_freeze_and_a_restart(own_cluster):
    tls = ssl.create_default_context(cafile=own_cluster.ca)
    address = ("127.0.0.1", own_cluster.port)
    with own_cluster.paused(), socket.create_connection(address, timeout=0.5) as raw, pytest.raises(TimeoutError):
        tls.wrap_socket(raw, server_hostname="127.0.0.1")
    own_cluster.api.create(pod("before"), "default")
    own_cluster.restart_api()
    own_cluster.api.create(pod("after"), "default")
    wait_until(lambda: len(own_cluster.api.list("v1", "Pod", fields="status.phase=Running")) == 2, "both pods")


@pytest.mark.slow
def test_a_sandbox_stops_when_its_owner_is_killed():
    script = "from devkit.sandbox import Sandbox; print(Sandbox.start().folder, flush=True); input()"
    env = os.environ | {"PYTHONPATH": str(ROOT / "scripts")}
    with Popen([sys.executable, "-c", script], env=env, stdin=PIPE, stdout=PIPE, text=True) as owner:
        sandbox = Sandbox(Path(owner.stdout.readline().strip()))
        processes = [sandbox.process(name) for name in PROCESSES]
        owner.kill()
    wait_until(lambda: not sandbox.folder.exists(), "the folder to go")
    wait_until(lambda: all(not each.is_running() or each.status() == "zombie" for each in processes), "the processes")


def test_the_ports_of_one_sandbox_differ(monkeypatch):
    few = ports.free_ports(3)
    monkeypatch.setattr(ports, "_candidates", lambda: few)

    assert all(len(set(ports.free_ports(3))) == 3 for _ in range(20))


@pytest.mark.parametrize("place", [0, 1], ids=["api", "etcd"])
def test_a_port_that_is_taken_before_its_server_starts_is_chosen_again(monkeypatch, place):
    with socket.create_server(("127.0.0.1", 0)) as rival:
        unlucky = ports.free_ports(3)
        unlucky[place] = rival.getsockname()[1]
        draws = [unlucky]
        monkeypatch.setattr(
            "devkit.sandbox.free_ports", lambda count: draws.pop() if draws else ports.free_ports(count)
        )
        threading.Thread(target=hang_up, args=[rival], daemon=True).start()

        with Sandbox.start() as started:
            assert not draws
            assert started.api.request("GET", "/readyz") == "ok"


def hang_up(server):
    with suppress(OSError):
        while True:
            server.accept()[0].close()
