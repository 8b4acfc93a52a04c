"""Nothing is lost, and nothing is taken, without a flag that says so."""

import pytest

from tests.support import ENGINES, chart, configmap, crd, deployment, manifest, namespace, pvc, service, wait_until
from tests.support.checks import actions, data_of, hook, names, pod_uids, writes

KEEP = [{"kappwrap.dev/keep": "true"}, {"helm.sh/resource-policy": "keep"}, {"kapp.k14s.io/delete-strategy": "orphan"}]


def test_an_empty_source(app, cluster, ns, tmp_path):
    template = (
        "{{ if .Values.broken }}{{ fail `no` }}{{ end }}{{ if not .Values.none }}\n"
        + manifest(configmap())
        + "{{ end }}"
    )
    source = chart(tmp_path / "chart", {"map.yaml": template})
    (tmp_path / "empty").mkdir()
    app.deploy(source)

    assert "--allow-empty" in app.deploy(source, "--set", "none=true", "-y", expect=6).error["hint"]
    assert app.deploy(tmp_path / "empty", expect=6).error["code"] == "guard"
    app.deploy(source, "--set", "broken=true", "--allow-empty", expect=2)
    assert names(cluster, ns) == {"settings"}

    app.deploy(source, "--set", "none=true", "--allow-empty")
    assert names(cluster, ns) == set()
    app.deploy(tmp_path / "empty", "--allow-empty")


def test_what_holds_data_is_guarded_on_deploy_rollback_and_delete(app, cluster, ns, new_ns, delete_later):
    other, definition = namespace(new_ns(create=False)), delete_later(crd(f"{ns}.example.test"))
    app.deploy([configmap()])
    app.deploy([configmap(), other, definition, pvc("data")])
    mark = cluster.audit.mark()

    for refused in (
        app.deploy([configmap(), pvc("renamed")], "-y", expect=6),
        app.run("rollback", expect=6),
        app.delete(expect=6),
    ):
        assert all(
            loss in refused.error["message"] for loss in ("everything in it", "every Widget", "data on its volume")
        )
        assert "--allow-data-loss" in refused.error["hint"]
    assert writes(cluster, mark, ns) == []

    app.deploy([configmap(), other, pvc("renamed")], "--allow-data-loss")
    assert names(cluster, ns, "PersistentVolumeClaim") == {"renamed"}


def test_kept_objects_stay_and_can_come_back(app, cluster, ns):
    kept = [configmap(f"kept-{index}", annotations=annotations) for index, annotations in enumerate(KEEP)]
    app.deploy([*kept, configmap("late"), configmap("plain")])
    app.deploy([configmap("late"), configmap("plain")])
    app.deploy([*kept, configmap("late"), configmap("plain")])
    cluster.api.patch("v1", "ConfigMap", "late", ns, {"metadata": {"annotations": {"kappwrap.dev/keep": "True"}}})

    app.delete()

    assert names(cluster, ns) == {"kept-0", "kept-1", "kept-2", "late"}
    assert "kept for the app" in app.but(name="other").deploy(kept, expect=6).error["message"]


def test_adopting_what_kubectl_made_disturbs_nothing(app, cluster, ns):
    source = [deployment("web"), service("web")]
    cluster.kubectl("apply", "-n", ns, "-f", "-", input=manifest(source))
    slices = ("discovery.k8s.io/v1", "EndpointSlice", ns)
    wait_until(
        lambda: [
            each
            for each in cluster.api.list(*slices)
            if (each["endpoints"] or [{}])[0].get("conditions", {}).get("ready")
        ],
        "endpoints",
    )
    pods, endpoints = pod_uids(cluster, ns), [each["endpoints"] for each in cluster.api.list(*slices)]

    assert "--adopt" in app.deploy(source, expect=6).error["hint"]
    app.deploy(source, "--adopt")

    assert cluster.api.get("v1", "Service", "web", ns)["spec"]["selector"] == {"app": "web"}
    assert (pod_uids(cluster, ns), [each["endpoints"] for each in cluster.api.list(*slices)]) == (pods, endpoints)
    assert app.deploy(source).app["status"] == "unchanged"


@pytest.mark.parametrize("taker", ["same", "other"])
def test_an_object_that_another_app_adopted_is_never_pruned(taker, app, cluster, ns):
    different = ENGINES["kubectl" if app.engine.name == "kapp" else "kapp"]
    second = app.but(name="second", engine=app.engine if taker == "same" else different)
    app.deploy([configmap("stays"), configmap("one"), configmap("two")])
    uid = cluster.api.get("v1", "ConfigMap", "one", ns)["metadata"]["uid"]
    assert second.deploy([configmap("one")], expect=6).error["message"].endswith(f" {ns}/{app.name}")
    second.deploy([configmap("one"), configmap("two")], "--adopt")

    app.deploy([configmap("stays"), configmap("two")], expect=6)
    app.deploy([configmap("stays")]) if taker == "same" else app.delete()

    assert (
        names(cluster, ns) >= {"one", "two"} and cluster.api.get("v1", "ConfigMap", "one", ns)["metadata"]["uid"] == uid
    )
    second.inspect("--exit-code")


def test_an_object_dropped_first_is_simply_created_by_the_next_app(app, cluster, ns):
    app.deploy([configmap("stays"), configmap("moves")])
    app.deploy([configmap("stays")])
    app.but(name="second").deploy([configmap("moves")])
    app.delete()
    assert names(cluster, ns) == {"moves"}


@pytest.mark.engines("kapp")
@pytest.mark.parametrize(
    ("obj", "said"),
    [
        pytest.param(configmap(annotations={"kapp.k14s.io/versioned": ""}), "versioned", id="versioned"),
        pytest.param(deployment(pod={"terminationGracePeriodSeconds": 2**53 + 1}), "round", id="large"),
    ],
)
def test_what_kapp_would_write_differently_is_refused(obj, said, app):
    assert said in app.deploy([obj], expect=2).error["message"]


@pytest.mark.engines("kapp", "kubectl")
def test_what_bare_helm_has_taken_is_neither_pruned_nor_deleted(app, cluster, ns, tmp_path):
    app.deploy([configmap("stays"), configmap("taken"), pvc("data")])
    source = chart(tmp_path / "chart", [configmap("taken"), pvc("data")])
    cluster.helm("install", "taker", source, "-n", ns, "--take-ownership", major=3)

    assert "left alone" in app.deploy([configmap("stays")]).app["warnings"][0]
    app.delete()

    assert names(cluster, ns) == {"taken"}
    assert "deletionTimestamp" not in cluster.api.get("v1", "PersistentVolumeClaim", "data", ns)["metadata"]


@pytest.mark.engines("kapp")
def test_kapps_update_strategies_pass_no_guard(app, cluster, ns):
    def source(label, value):
        return [
            pvc(labels={"v": label}, annotations={"kapp.k14s.io/update-strategy": "always-replace"}),
            configmap(data={"v": value}, annotations={"kapp.k14s.io/update-strategy": "skip"}),
        ]

    app.deploy(source("1", "1"))

    assert "would leave it as it is" in app.deploy(source("1", "2"), expect=2).error["message"]
    assert "--allow-replace and add --allow-data-loss" in app.deploy(source("2", "1"), expect=6).error["hint"]
    assert actions(app.deploy(source("2", "1"), "--allow-replace", "--allow-data-loss")) == {("replace", "data")}


@pytest.mark.engines("helm")
def test_a_hook_takes_no_ones_object_and_destroys_no_data(app, cluster, ns, tmp_path):
    def source(*hooks):
        return chart(tmp_path / "chart", [configmap("own"), *hooks])

    app.but(name="other").deploy([configmap("theirs", {"by": "other"})])
    cluster.api.create(configmap("by-hand"), ns)
    refused = app.deploy(source(*(hook(configmap(name), "pre-install") for name in ("theirs", "by-hand"))), expect=6)
    assert refused.error["message"].count("a hook would replace it") == 2
    assert data_of(cluster, ns, "theirs") == {"by": "other"}

    again = hook(configmap("again"), "pre-install,pre-upgrade")
    app.deploy(source(again, hook(pvc(), "pre-install")))
    app.deploy(source(again, hook(pvc(), "pre-install")), "--redeploy")  # only a hook that runs replaces anything
    if app.engine.id == "helm4":  # it applies over what is there, where Helm 3 fails
        app.deploy(source(again, hook(pvc(), "pre-install,pre-upgrade", hook_delete_policy="hook-failed")))
    refused = app.deploy(source(again, hook(pvc(), "pre-install,pre-upgrade")), expect=6)
    assert "--allow-data-loss" in refused.error["hint"]


def test_the_home_namespace_is_joined_but_not_taken(app, cluster, ns, new_ns):
    guarded = {"pod-security.kubernetes.io/warn": "restricted"}
    by_hand, theirs = new_ns(create=False), new_ns(create=False)
    cluster.kubectl("apply", "-f", "-", input=manifest(namespace(by_hand, labels=guarded)))
    app.deploy([namespace(theirs, labels=guarded)])

    for version in "12":
        app.but(namespace=by_hand).deploy([namespace(by_hand, labels={"v": version})])
    assert "--adopt" in app.but(namespace=theirs).deploy([namespace(theirs)], expect=6).error["hint"]

    for name in (by_hand, theirs):
        assert cluster.api.get("v1", "Namespace", name)["metadata"]["labels"].items() >= guarded.items()
