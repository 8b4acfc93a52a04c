"""Many apps, and many clusters."""

import os
from pathlib import Path

import pytest

from tests.support import chart, configmap, deployment, manifest, pvc, secret, service_account
from tests.support.checks import config, data_of, grant, names, writes


def order(outcome, phase):
    """Each app's start of that phase, and its end, in the order in which they came."""
    marks = (
        (event["app"], event["kind"])
        for event in outcome.events
        if event["kind"] == "summary" or event.get("phase") == {"name": phase, "state": "started", "seconds": None}
    )
    return [f"{name} {'ends' if kind == 'summary' else 'starts'}" for name, kind in marks if name != "lone"]


def test_order_failure_and_deletion_in_reverse(kw, ns, tmp_path, engine):
    def describe(image):
        apps = {
            "web": {"manifests": [deployment("web")], "needs": ["api"]},
            "lone": {"manifests": [configmap()]},
            "db": {"manifests": [deployment("db", image)]},
            "api": {"manifests": [deployment("api")], "needs": ["db"]},
        }
        config(tmp_path, defaults={"namespace": ns, "engine": engine.name, "failAfter": "1s"}, apps=apps)

    describe("crash")
    failed = kw("deploy", "-o", "json", expect=1)
    assert {name: app["status"] for name, app in failed.apps.items()} == {
        "web": "skipped",
        "lone": "succeeded",
        "db": "failed",
        "api": "skipped",
    }

    describe("slow-5")
    deployed = kw("deploy", "-o", "jsonl", expect=0)
    assert order(deployed, "lock") == [f"{name} {what}" for name in ("db", "api", "web") for what in ("starts", "ends")]
    assert next(event["app"] for event in deployed.events if event["kind"] == "summary") == "lone"

    assert "--all" in kw("delete", "-o", "json", expect=2).error["hint"]
    deleted = kw("delete", "--all", "-o", "jsonl", expect=0)
    assert order(deleted, "lock") == [f"{name} {what}" for name in ("web", "api", "db") for what in ("starts", "ends")]


@pytest.mark.parametrize("needs", [{"a": ["b"]}, {"b": ["a"]}, {}], ids=["taker-first", "giver-first", "at-once"])
def test_an_object_that_moves_within_a_stack_keeps_its_uid(needs, kw, cluster, ns, tmp_path, engine):
    def deploy(holder):
        apps = {
            name: {
                "manifests": [configmap(name), *([configmap("moves")] * (name == holder))],
                "needs": needs.get(name, []),
            }
            for name in "ab"
        }
        config(tmp_path, defaults={"namespace": ns, "engine": engine.name}, apps=apps)
        kw("deploy", expect=0)
        return cluster.api.get("v1", "ConfigMap", "moves", ns)["metadata"]["uid"]

    assert deploy("a") == deploy("b")
    kw("delete", "-a", "a", expect=0)
    assert names(cluster, ns) == {"b", "moves"}


def test_one_bad_source_stops_the_whole_stack_before_any_write(kw, cluster, ns, tmp_path):
    config(
        tmp_path, defaults={"namespace": ns}, apps={"good": {"manifests": [configmap()]}, "bad": {"files": ["absent"]}}
    )
    mark = cluster.audit.mark()
    assert [app["status"] for app in kw("deploy", "-o", "json", expect=2).result["apps"]] == ["skipped", "failed"]
    assert writes(cluster, mark, ns) == []
    kw("deploy", "-a", "good", expect=0)


def test_each_app_runs_under_its_own_account_and_the_log_ends_in_one_table(kw, cluster, ns, tmp_path):
    for name in "ab":
        grant(cluster, service_account(name, ns))
    config(
        tmp_path,
        defaults={"namespace": ns},
        apps={name: {"manifests": [configmap(name)], "serviceAccount": name} for name in "ab"},
    )
    mark = cluster.audit.mark()

    done = kw("deploy", expect=0)

    assert {(entry.name, entry.user[-1]) for entry in writes(cluster, mark, ns) if entry.name in ("a", "b")} == {
        ("a", "a"),
        ("b", "b"),
    }
    assert all(line.split()[1] in ("a:", "b:") for line in done.stderr.splitlines())
    assert [line.split()[1:3] for line in done.stdout.splitlines()] == [["a", "deployed"], ["b", "deployed"]]


def test_cleanup_takes_only_this_stacks_strays(app, kw, cluster, ns, tmp_path):
    def describe(stack, *apps):
        config(
            tmp_path,
            name=stack,
            defaults={"namespace": ns, "engine": app.engine.name},
            apps={name: {"manifests": [configmap(name)]} for name in apps},
        )

    app.deploy([configmap("lone")])
    describe(f"other-{ns}", "theirs")
    kw("deploy", expect=0)
    describe(ns, "stays", "dropped")
    kw("deploy", expect=0)
    describe(ns, "stays")

    assert list(kw("cleanup", "--dry-run", "-o", "json", expect=0).apps) == ["dropped"]
    assert "dropped" in names(cluster, ns)
    kw("cleanup", expect=0)
    assert names(cluster, ns) == {"lone", "theirs", "stays"}


def test_a_staged_rollout_over_two_clusters(kw, cluster, own_cluster, ns, tmp_path):
    cluster.api.create(secret("second", {"value": own_cluster.caller_kubeconfig.read_text()}), ns)
    cluster.api.create(secret("dead", {"value": Path(os.environ["KUBECONFIG"]).read_text()}), ns)  # a port held shut
    chart(
        tmp_path / "chart",
        [deployment("web", "{{ .Values.image }}"), configmap(data={"at": "{{ .Values.at }}"})],
        {"image": "ok"},
    )
    clusters = {
        "canary": {"context": "sandbox", "values": [{"at": "canary"}]},
        "main": {"kubeconfigSecret": "second", "needs": ["canary"]},
        "far": {"kubeconfigSecret": "dead"},
    }
    web = {"chart": "chart", "clusters": {"canary": None, "main": {"set": ["at=main"]}, "far": None}}
    config(tmp_path, defaults={"namespace": ns, "createNamespace": True}, clusters=clusters, apps={"web": web})

    def run(*args, expect):
        return {app["cluster"]: app for app in kw(*args, "-o", "json", expect=expect).result["apps"]}

    stopped = run("deploy", "--set", "image=invalid", expect=1)
    assert [(app["status"], (app["error"] or {}).get("code")) for app in stopped.values()] == [
        ("failed", "not_ready"),
        ("skipped", None),
        ("failed", "unreachable"),
    ]
    assert own_cluster.api.find("v1", "Namespace", ns) is None

    assert [app["status"] for app in run("deploy", expect=4).values()] == ["succeeded", "succeeded", "failed"]
    assert (data_of(cluster, ns), data_of(own_cluster, ns)) == ({"at": "canary"}, {"at": "main"})

    own_cluster.api.patch("v1", "ConfigMap", "settings", ns, {"data": {"at": "edited"}})
    seen = run("inspect", "--cluster", "canary", "--cluster", "main", "--exit-code", expect=3)
    assert {name: len(app["drift"]) for name, app in seen.items()} == {"canary": 0, "main": 1}


def test_a_plan_of_a_stack_allows_for_what_an_earlier_app_brings(kw, ns, new_ns, tmp_path):
    other = new_ns(create=False)
    apps = {
        "base": {"manifests": manifest({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}})},
        "user": {"manifests": [configmap(namespace=other)], "needs": ["base"]},
    }
    config(tmp_path, defaults={"namespace": ns}, apps=apps)
    assert not kw("plan", "--out", "plan.json", "-o", "json", expect=0).apps["user"]["changes"][0]["checked"]
    kw("deploy", "--plan", "plan.json", expect=0)


def test_cleanup_is_guarded_and_hands_an_object_on(kw, cluster, ns, tmp_path, engine):
    def describe(**apps):
        apps = {name: {"manifests": objects} for name, objects in apps.items()}
        config(tmp_path, name=ns, defaults={"namespace": ns, "engine": engine.name}, apps=apps)

    def uid():
        return cluster.api.get("v1", "ConfigMap", "moves", ns)["metadata"]["uid"]

    kept = configmap("kept", annotations={"kappwrap.dev/keep": "true"})
    describe(stays=[configmap("stays")], data=[pvc("data")], old=[configmap("old"), configmap("moves"), kept])
    kw("deploy", expect=0)
    before = uid()
    describe(stays=[configmap("stays"), configmap("moves")])

    refused = kw("cleanup", "-y", "-o", "json", expect=6)

    assert {name: app["status"] for name, app in refused.apps.items()} == {"data": "failed", "old": "succeeded"}
    assert "--allow-data-loss" in refused.error["hint"] and names(cluster, ns, "PersistentVolumeClaim") == {"data"}
    kw("cleanup", "--allow-data-loss", expect=0)
    kw("deploy", expect=0)
    assert names(cluster, ns, "PersistentVolumeClaim") == set()
    assert names(cluster, ns) == {"stays", "moves", "kept"} and uid() == before


def test_cleanup_leaves_the_copy_in_another_namespace(kw, cluster, new_ns, tmp_path):
    staging, production = new_ns(), new_ns()

    def describe(*apps):
        config(tmp_path, name=staging, apps={name: {"manifests": [configmap(name)]} for name in apps})

    describe("stays", "dropped")
    for home in (staging, production):
        kw("deploy", "-n", home, expect=0)
    describe("stays")

    assert len(kw("cleanup", "-o", "json", expect=0).result["warnings"]) == 2
    kw("cleanup", "-n", staging, expect=0)

    assert (names(cluster, staging), names(cluster, production)) == ({"stays"}, {"stays", "dropped"})


def test_two_apps_cannot_both_declare_one_object(kw, cluster, ns, tmp_path, engine):
    apps = {name: {"manifests": [configmap("same", {"by": name})], "adopt": True} for name in "ab"}
    config(tmp_path, defaults={"namespace": ns, "engine": engine.name}, apps=apps)

    assert "both declare ConfigMap" in kw("plan", "-o", "json", expect=2).error["message"]
    deployed = kw("deploy", "-o", "json", expect=2).apps

    [winner] = [name for name, app in deployed.items() if app["status"] == "succeeded"]
    assert data_of(cluster, ns, "same") == {"by": winner}


def test_another_stacks_app_is_neither_deployed_over_nor_deleted(kw, cluster, ns, tmp_path):
    config(tmp_path, name="first", apps={"web": {"namespace": ns, "manifests": [configmap("first")]}})
    kw("deploy", expect=0)
    config(tmp_path, name="second", apps={"web": {"namespace": ns, "manifests": [configmap("second")]}})

    for verb in (["deploy"], ["delete", "--all"]):
        assert "belongs to the stack first" in kw(*verb, "-o", "json", expect=6).error["message"]
    assert names(cluster, ns) == {"first"}
    kw("deploy", "--adopt", expect=0)
    kw("delete", "--all", expect=0)


def test_cleanup_finds_what_was_deployed_before_the_file_had_clusters(kw, cluster, ns, tmp_path):
    apps = {name: {"namespace": ns, "manifests": [configmap(name)]} for name in ("stays", "dropped")}
    config(tmp_path, name=ns, apps=apps)
    kw("deploy", expect=0)
    config(tmp_path, name=ns, clusters={"eu": {"context": "sandbox"}}, apps={"stays": apps["stays"]})
    kw("cleanup", expect=0)
    assert names(cluster, ns) == {"stays"}


def test_rbac_needs_no_secret_and_test_passes_over_other_engines(kw, ns, tmp_path):
    apps = {"a": {"manifests": [secret(data={"p": "secret://env/P"})]}, "b": {"manifests": [configmap()]}}
    config(tmp_path, defaults={"namespace": ns}, apps=apps)
    assert "# b\n" in kw("rbac", expect=0).stdout
    kw("deploy", env={"P": "not-a-real-one"}, expect=0)
    assert kw("test", expect=0).stderr.count("has no tests") == 2


@pytest.mark.parametrize("verb", ["list", "import", "doctor"])
def test_a_namespace_that_does_not_exist_is_warned_of(verb, kw, new_ns):
    assert "does not exist" in kw(verb, "-n", new_ns(create=False), expect=0).stderr


def test_an_app_with_no_earlier_revision_holds_up_no_rollback(kw, cluster, ns, tmp_path):
    for version in "12":
        apps = {
            "db": {"manifests": [configmap("db")]},
            "web": {"manifests": [configmap(data={"v": version})], "needs": ["db"]},
        }
        config(tmp_path, defaults={"namespace": ns}, apps=apps)
        kw("deploy", expect=0)
    assert kw("rollback", "-o", "json", expect=0).apps["db"]["status"] == "unchanged"
    assert data_of(cluster, ns) == {"v": "1"}
