"""Kills, signals, rivals and faults. The next run must just work."""

import signal
import subprocess

import pytest
from devkit.commands import chaos

from tests.support import chart, configmap, deployment, job, service_account, tool, wait_until
from tests.support.checks import data_of, grant, hook, image_of, names, statuses

SHORT_LEASE = {"KAPPWRAP_LEASE_SECONDS": "6"}
LEASE = ("coordination.k8s.io/v1", "Lease", "kappwrap.demo")


def many(prefix, value="1"):
    return [configmap(f"{prefix}-{index}", {"v": value}) for index in range(30)]


def in_phase(run, name):
    return run.wait_for(lambda event: event["phase"]["name"] == name, kind="phase")


def kill_when(run, kw, check):
    wait_until(check, "the instant to kill")
    run.kill()
    wait_until(lambda: not kw.strays() and not kw.leftovers(), "the end of every process and credential", 10)


def exactly(app, cluster, ns, objects):
    app.deploy(objects)
    assert names(cluster, ns) == {obj["metadata"]["name"] for obj in objects if obj["kind"] == "ConfigMap"}
    assert app.inspect("--exit-code").app["drift"] == []


@pytest.mark.parametrize("is_upgrade", [pytest.param(False, id="install"), pytest.param(True, id="upgrade")])
def test_sigkill_in_mid_deploy(is_upgrade, app, cluster, ns, kw):
    grant(cluster, service_account("deployer", ns))
    if is_upgrade:
        app.deploy([configmap("stays")])
    run = app.start(
        "deploy", [configmap("stays"), *many("killed"), deployment("web", "slow")], "--service-account", "deployer"
    )
    kill_when(run, kw, lambda: any(name.startswith("killed") for name in names(cluster, ns)))

    exactly(app, cluster, ns, [configmap("stays"), configmap("next")])

    assert statuses(app)[:2] == ["deployed", "interrupted"]
    assert names(cluster, ns, "Deployment", "apps/v1") == set()


def test_sigkill_during_a_rollback(app, cluster, ns, kw):
    app.deploy([*many("first"), deployment("web", "slow-2")])
    app.deploy([configmap("second")])
    kill_when(app.start("rollback"), kw, lambda: any(name.startswith("first") for name in names(cluster, ns)))
    exactly(app, cluster, ns, [configmap("third")])


def test_sigkill_during_a_delete(app, cluster, ns, kw):
    app.deploy([*many("old"), configmap("held", finalizers=["example.test/hold"])])
    kill_when(app.start("delete"), kw, lambda: len(names(cluster, ns)) < 31)
    cluster.api.patch("v1", "ConfigMap", "held", ns, {"metadata": {"finalizers": None}})
    exactly(app, cluster, ns, [*many("old")[:5], configmap("new")])


@pytest.mark.engines("helm")
@pytest.mark.parametrize("verb", ["deploy", "rollback", "delete"])
def test_helm_itself_killed_in_a_hook_is_repaired_without_touching_the_release(verb, app, cluster, ns, kw, tmp_path):
    source = chart(tmp_path / "chart", [configmap(), hook(job("hook", "slow"), "pre-upgrade,pre-rollback,pre-delete")])
    app.deploy(source)
    app.deploy(source, "--skip-hooks")
    uid = cluster.api.get("v1", "ConfigMap", "settings", ns)["metadata"]["uid"]
    run = app.start(verb, *([source] if verb == "deploy" else []))
    wait_until(lambda: names(cluster, ns, "Job", "batch/v1"), "the hook")
    run.signal(signal.SIGSTOP)
    for process in run.strays():
        process.kill()
    run.kill()

    repaired = app.deploy(source, "--skip-hooks").app

    assert any("marked failed" in warning for warning in repaired["warnings"])
    assert cluster.api.get("v1", "ConfigMap", "settings", ns)["metadata"]["uid"] == uid


@pytest.mark.engines("helm")
def test_a_release_that_another_tool_left_pending_needs_recover(app, cluster, ns, tmp_path):
    source = chart(tmp_path / "chart", [configmap(), hook(job("hook", "slow"), "pre-upgrade")])
    app.deploy(source)
    with subprocess.Popen(
        [tool(app.engine.id), "upgrade", "demo", source, "-n", ns, "--kubeconfig", cluster.admin_kubeconfig]
    ) as bare:
        wait_until(lambda: names(cluster, ns, "Job", "batch/v1"), "the hook")
        bare.kill()

    assert "--recover" in app.deploy(source, "--skip-hooks", expect=5).error["hint"]
    app.deploy(source, "--skip-hooks", "--recover")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_is_recorded_and_what_the_run_added_is_pruned(number, app, cluster, ns, kw):
    app.deploy([configmap("stays")])
    run = app.start("deploy", [configmap("stays"), *many("added"), deployment("web", "slow")])
    wait_until(lambda: len(names(cluster, ns)) > 1, "the first added object")

    run.signal(number)

    cancelled = run.wait(expect=128 + number).app
    assert (cancelled["status"], cancelled["history"][0]["status"]) == ("cancelled", "interrupted")
    assert cluster.api.find(*LEASE, ns) is None and kw.strays() == kw.leftovers() == []
    exactly(app, cluster, ns, [configmap("stays")])


def test_four_deploys_at_once_queue_and_end_in_one_whole_revision(app, cluster, ns):
    runs = [app.start("deploy", [configmap(f"only-{n}"), *many("shared", n)[:8]]) for n in "1234"]

    last = max((run.wait(expect=0).app["revision"], n) for run, n in zip(runs, "1234", strict=True))

    assert last[0] == 4
    assert {name for name in names(cluster, ns) if name.startswith("only")} == {f"only-{last[1]}"}
    assert {data_of(cluster, ns, f"shared-{index}")["v"] for index in range(8)} == {last[1]}


def test_waiters_are_told_who_holds_the_lock_and_other_apps_do_not_wait(app):
    holder = app.start("deploy", [deployment("web", "slow")], env={"CI_JOB_URL": "https://ci.example/jobs/7"})
    in_phase(holder, "wait")

    assert "https://ci.example/jobs/7" in app.deploy([configmap()], "--lock-timeout", "0", expect=5).error["message"]
    app.but(name="other").deploy([configmap("other")], "--lock-timeout", "0")
    waiter = app.start("deploy", [configmap()])
    waiter.wait_for(lambda event: "jobs/7" in event["event"]["text"], kind="event")
    holder.signal(signal.SIGTERM)
    waiter.wait(expect=0)


def held_elsewhere(renewed, seconds):
    spec = {"holderIdentity": "elsewhere", "leaseDurationSeconds": seconds, "renewTime": renewed}
    return {"apiVersion": LEASE[0], "kind": "Lease", "metadata": {"name": LEASE[2]}, "spec": spec}


def test_a_lease_from_a_fast_clock_expires_by_the_waiters_own(kw, cluster, ns):
    cluster.api.create(held_elsewhere("2099-01-01T00:00:00.000000Z", 3), ns)
    kw("delete", "-a", "demo", "-n", ns, "--lock-timeout", "1s", expect=5)
    kw("delete", "-a", "demo", "-n", ns, expect=0)


def test_a_lease_that_looks_abandoned_is_taken_only_if_it_stays_so(kw, cluster, ns):
    delete = ("delete", "-a", "demo", "-n", ns, "--lock-timeout", "0", "-o", "jsonl")
    cluster.api.create(held_elsewhere("2001-01-01T00:00:00.000000Z", 600), ns)
    waiter = kw.start(*delete)
    waiter.wait_for(lambda event: "waiting for the lock" in event["event"]["text"], kind="event")

    renewal = {"renewTime": "2001-01-01T00:00:05.000000Z", "leaseDurationSeconds": 3}  # the holder's clock is slow
    cluster.api.patch(*LEASE, ns, {"spec": renewal})
    waiter.wait(expect=5)

    kw(*delete, expect=0)


@pytest.mark.engines("helm")
def test_a_frozen_holders_engine_dies_before_anyone_takes_over(app, cluster, ns, tmp_path):
    frozen = app.start(
        "deploy",
        chart(tmp_path / "chart", [configmap("frozen"), hook(job("hook", "slow"), "pre-install")]),
        env=SHORT_LEASE,
    )
    wait_until(lambda: names(cluster, ns, "Job", "batch/v1"), "the hook")
    frozen.signal(signal.SIGSTOP)

    rival = app.start("deploy", [configmap("rival")])
    in_phase(rival, "plan")
    assert "helm" not in [process.name() for process in frozen.strays()]
    rival.wait(expect=0)

    frozen.signal(signal.SIGCONT)
    assert frozen.wait(expect=1).error["code"] == "lock_lost"
    assert names(cluster, ns) == {"rival"} and statuses(app) == ["deployed", "interrupted"]


@pytest.mark.slow
def test_a_restart_of_the_api_server_is_ridden_out(app, own_cluster):
    there, flags = app.but(namespace="default"), ("--kubeconfig", own_cluster.caller_kubeconfig)
    run = there.start("deploy", [*many("a"), *many("b"), deployment("web", "slow-5")], *flags)
    wait_until(lambda: names(own_cluster, "default"), "the first object")

    own_cluster.restart_api()

    run.wait(expect=0)
    assert len(names(own_cluster, "default")) == 60 and image_of(own_cluster, "default") == "slow-5"


@pytest.mark.slow
def test_a_frozen_api_server_does_not_hold_a_run(app, own_cluster, kw):
    run = app.but(namespace="default").start(
        "deploy", [deployment("web", "slow")], "--kubeconfig", own_cluster.caller_kubeconfig, "--timeout", "8s"
    )
    in_phase(run, "apply")
    with own_cluster.paused():
        assert run.wait(expect=124, timeout=60).error["code"] == "timeout"
        assert kw.strays() == []


def test_the_revisions_say_who_when_and_why(app):
    app.deploy([configmap()], "--description", "first light", env={"GITLAB_USER_LOGIN": "release-bot"})
    [revision] = app.run("history").app["history"]
    assert revision["actor"].startswith("release-bot@") and revision["description"] == "first light"
    assert revision["startedAt"] <= revision["finishedAt"] and "manifest-" in revision["source"]


@pytest.mark.slow
def test_a_few_rounds_of_chaos(engine):
    assert chaos.run(engine.id, 4, "ci") == 0
