"""The verdict on a rollout, and the cause that comes with it."""

import signal

import pytest

from tests.support import (
    chart,
    configmap,
    crd,
    custom_resource,
    deployment,
    job,
    pod,
    pvc,
    service,
    service_account,
    statefulset,
    wait_until,
)
from tests.support.checks import config, grant, hook, names, pod_uids

SOON = ("--fail-after", "1s")
ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.10"}]}}


def waiting(run):
    return run.wait_for(lambda event: event["phase"]["name"] == "wait", kind="phase")


def test_a_missing_image_fails_though_old_pods_still_serve(app, cluster, ns):
    app.deploy([deployment("web", replicas=2)])
    old = pod_uids(cluster, ns)

    failed = app.deploy([deployment("web", "missing", replicas=2)], *SOON, expect=1)

    [blocker] = failed.app["blockers"]
    assert blocker["reason"] in ("ErrImagePull", "ImagePullBackOff") and blocker["container"] == "app"
    assert cluster.api.get("v1", "Pod", blocker["pod"], ns)["metadata"]["uid"] not in old
    assert failed.error["code"] == "not_ready" and blocker["pod"] in failed.error["message"]
    assert old < pod_uids(cluster, ns)


def test_a_crash_comes_with_its_log_and_a_good_image_then_passes(app):
    [blocker] = app.deploy([deployment("web", "crash", replicas=3)], "--fail-after", "2s", expect=1).app["blockers"]
    assert (blocker["reason"], blocker["count"], blocker["exitCode"]) == ("CrashLoopBackOff", 3, 1)
    assert "fatal: simulated crash" in blocker["logs"][-1]

    app.deploy([deployment("web", "slow-2", replicas=3)], *SOON)


def test_a_passing_error_gets_its_grace(app):
    assert app.deploy([deployment("web", "flaky-8")]).app["health"]["ready"] == 1


@pytest.mark.parametrize(
    ("workload", "flags", "reason"),
    [
        pytest.param(deployment("web", "invalid"), (), "InvalidImageName", id="invalid"),
        pytest.param(statefulset("web", "oom"), (), "OOMKilled", id="oom"),
        pytest.param(
            pod("web", container={"envFrom": [{"secretRef": {"name": "absent"}}]}),
            SOON,
            "CreateContainerConfigError",
            id="config",
        ),
    ],
)
def test_causes(workload, flags, reason, app):
    failed = app.deploy([workload], "--timeout", "50s", *flags, expect=1)
    assert failed.app["blockers"][0]["reason"] == reason


def test_a_failing_job(app):
    [blocker] = app.deploy([job("task", "crash")], expect=1).app["blockers"]
    assert (blocker["kind"], blocker["name"], blocker["exitCode"]) == ("Job", "task", 1)
    assert blocker["pod"].startswith("task-") and "fatal: simulated crash" in blocker["logs"][-1]


@pytest.mark.engines("helm")
def test_a_failing_hook_that_is_deleted_on_failure(app, cluster, ns, tmp_path):
    failing = hook(job("migrate-{{ randAlpha 5 | lower }}", "crash"), "pre-upgrade", hook_delete_policy="hook-failed")
    source = chart(tmp_path / "chart", [configmap(), failing])
    app.deploy(source)

    failed = app.deploy(source, "--redeploy", expect=1).app

    [blocker] = failed["blockers"]
    assert blocker["name"].startswith("migrate-") and blocker["exitCode"] == 1
    assert "fatal: simulated crash" in blocker["logs"][-1]
    assert "hooks" in failed["phases"] and names(cluster, ns, "Job", "batch/v1") == set()


@pytest.mark.engines("helm")
def test_the_engine_is_stopped_once_the_verdict_is_in(app, cluster, ns, tmp_path, kw):
    source = chart(tmp_path / "chart", [deployment("web", "invalid"), hook(job("after"), "post-install")])
    assert app.deploy(source, expect=1).error["code"] == "not_ready"
    assert names(cluster, ns, "Job", "batch/v1") == set() and kw.strays() == []


def test_what_rbac_hides_is_said_and_hides_nothing_else(app, cluster, ns):
    def allow(*more):
        resources = ["jobs", "configmaps", "secrets", "leases", *more]
        verbs = ["get", "list", "create", "update", "patch", "delete"]  # and no watch
        grant(cluster, service_account("deployer", ns, [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]))

    allow("pods", "events")
    failed = app.deploy([job("one", "crash")], "--service-account", "deployer", expect=1).app
    assert failed["blockers"][0]["exitCode"] == 1 and "pods/log" in " ".join(failed["warnings"])

    allow()
    failed = app.deploy([job("two", "crash")], "--service-account", "deployer", expect=1).app
    assert failed["blockers"][0]["reason"] == "BackoffLimitExceeded" and "hides events" in " ".join(failed["warnings"])


def test_a_job_that_removes_itself(app, cluster, ns):
    source = [job("task", spec={"ttlSecondsAfterFinished": 0}), configmap()]
    app.deploy(source)
    wait_until(lambda: not names(cluster, ns, "Job", "batch/v1"), "the Job's removal")
    mark = cluster.audit.mark()

    assert app.inspect("--exit-code").app["drift"] == []
    assert app.deploy(source).app["status"] == "unchanged"
    assert not [entry for entry in cluster.audit.since(mark, namespace=ns, resource="jobs") if entry.is_write]


def test_a_quota_is_shown_and_runs_to_the_timeout(app, cluster, ns):
    cluster.api.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}, ns
    )
    wait_until(lambda: cluster.api.get("v1", "ResourceQuota", "none", ns)["status"], "the quota's status")

    [blocker] = app.deploy([deployment("web")], *SOON, "--timeout", "8s", expect=124).app["blockers"]

    assert blocker["reason"] == "FailedCreate" and "exceeded quota" in blocker["message"]


def test_admission_that_stops_pods_is_final(app, cluster, ns):
    cluster.api.patch(
        "v1", "Namespace", ns, None, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )
    [blocker] = app.deploy([deployment("web")], expect=1).app["blockers"]
    assert blocker["reason"] == "FailedCreate" and "violates PodSecurity" in blocker["message"]


def test_an_autoscaler_without_metrics_and_a_tight_budget_are_ready(app):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    autoscaler = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": target, "maxReplicas": 3},
    }
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web"},
        "spec": {"maxUnavailable": 0, "selector": {}},
    }
    assert app.deploy([deployment("web"), autoscaler, budget]).app["health"]["ready"] == 3


def test_what_does_not_roll_passes_with_a_warning(app, cluster, ns):
    on_delete = {"updateStrategy": {"type": "OnDelete"}}
    app.deploy([deployment("web"), statefulset("db", spec=on_delete)])
    pods = pod_uids(cluster, ns)

    passed = app.deploy([deployment("web", "crash", spec={"paused": True}), statefulset("db", "crash", spec=on_delete)])

    assert ["nothing rolled" in warning for warning in passed.app["warnings"]] == [True, True]
    assert pod_uids(cluster, ns) == pods


def test_a_late_binding_claim(app):
    assert "first pod" in app.deploy([pvc("data", storage_class="late")]).app["warnings"][0]

    user = deployment("web", pod={"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "never"}}]})
    source = [pvc("data", storage_class="late"), pvc("never", storage_class="absent"), user]
    blockers = app.deploy(source, "--timeout", "8s", expect=124).app["blockers"]
    assert {(each["name"], each["reason"]) for each in blockers} == {("web", "Unschedulable"), ("never", "Unbound")}


def test_a_load_balancer(app, cluster, ns):
    source = [
        service("web", type="LoadBalancer"),
        service("spare", type="LoadBalancer", annotations={"kappwrap.dev/wait": "false"}),
    ]
    timed_out = app.deploy(source, "--timeout", "6s", expect=124)
    assert "Service" in timed_out.error["message"] and "no address" in timed_out.error["message"]

    run = app.start("deploy", source)
    waiting(run)
    cluster.api.patch_status("v1", "Service", "web", ns, ADDRESS)
    run.wait(expect=0)


def test_a_finalizer_that_nobody_clears(app, cluster, ns):
    app.deploy([configmap(finalizers=["example.test/hold"]), configmap("free")])

    timed_out = app.delete("--timeout", "6s", expect=124)

    assert "settings" in timed_out.error["message"] and "example.test/hold" in timed_out.error["message"]
    assert cluster.api.get("v1", "ConfigMap", "settings", ns)["metadata"]["finalizers"] == ["example.test/hold"]
    run = app.start("delete")
    waiting(run)
    cluster.api.patch("v1", "ConfigMap", "settings", ns, {"metadata": {"finalizers": None}})
    run.wait(expect=0)
    assert app.inspect(expect=1).error["code"] == "not_found"


def test_custom_resources_by_their_conditions_and_by_a_rule(app, cluster, ns, kw, tmp_path, delete_later):
    definition = delete_later(crd(f"{ns}.example.test"))
    keys = {"namespace": ns, "engine": app.engine.name, "manifests": [definition, custom_resource(definition)]}

    def report(**status):
        cluster.api.patch_status(f"{ns}.example.test/v1", "Widget", "sample", ns, status)

    config(tmp_path, apps={"demo": keys})
    assert "unchecked" in kw("deploy", "-o", "json", expect=0).app["resources"][1]["message"]
    report(conditions=[{"type": "Stalled", "status": "True", "reason": "NoDisk", "message": "full"}])
    assert kw("deploy", *SOON, "-o", "json", expect=1).app["blockers"][0]["reason"] == "NoDisk"

    config(
        tmp_path,
        apps={
            "demo": keys | {"readiness": [{"kind": "Widget", "ready": [{"path": "status.phase", "values": ["Up"]}]}]}
        },
    )
    run = kw.start("deploy", "-o", "jsonl")
    run.wait_for(lambda event: "status.phase is Up" in str(event), kind="resources")
    report(phase="Up")
    run.wait(expect=0)


def test_no_wait_does_not_make_a_good_revision(app):
    app.deploy([deployment("web", "crash")], "--no-wait")
    app.deploy([deployment("web")])
    assert "seen ready" in app.run("rollback", expect=1).error["message"]


def test_requests_do_not_grow_with_the_wait(kw, cluster, ns, tmp_path):
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [deployment("web", "slow-6")]}})
    run = kw.start("deploy", "-o", "jsonl")
    waiting(run)
    mark = cluster.audit.mark()

    run.wait(expect=0)

    reads = [entry for entry in cluster.audit.since(mark, user="caller") if entry.verb in ("get", "list")]
    watched = ("pods", "replicasets", "events")  # each is listed once, as its watch starts
    assert all(sum(entry.resource == resource for entry in reads) <= 1 for resource in watched), reads
    assert len([entry for entry in reads if entry.resource not in watched]) <= 2, reads


def test_inspect_watch_follows_the_app(kw, cluster, ns, tmp_path):
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [deployment("web")]}})
    kw("deploy", expect=0)
    run = kw.start("inspect", "--watch", "-o", "jsonl")
    run.wait_for(kind="health")

    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [deployment("web"), deployment("new", "missing")]}})
    kw("deploy", "--no-wait", expect=0)

    run.wait_for(lambda event: "ImagePull" in str(event), kind="resources")
    run.signal(signal.SIGINT)
    assert run.wait(expect=130).app["health"]["total"] == 2


@pytest.mark.engines("helm")
def test_helm_tests_run_with_their_logs(app, tmp_path):
    def with_test(image):
        return chart(
            tmp_path / "chart", [configmap(), hook(pod("check", image, spec={"restartPolicy": "Never"}), "test")]
        )

    app.deploy(with_test("ok"))
    [passed] = app.run("test").app["checks"]
    assert passed["ok"] and passed["logs"]

    app.deploy(with_test("crash"))
    [failed] = app.run("test", expect=1).app["checks"]
    assert not failed["ok"] and "fatal: simulated crash" in failed["logs"][-1]


def test_a_rule_does_not_judge_a_change_by_the_status_from_before_it(kw, cluster, ns, tmp_path, delete_later):
    definition = delete_later(crd(f"{ns}.example.test"))
    rule = {"kind": "Widget", **{key: [{"path": "status.phase", "values": [key]}] for key in ("ready", "failed")}}

    def deploy(size, phase):
        objects = [definition, custom_resource(definition, spec={"size": size})]
        config(tmp_path, apps={"demo": {"namespace": ns, "manifests": objects, "readiness": [rule]}})
        run = kw.start("deploy", "-o", "jsonl")
        run.wait_for(lambda event: "to report" in str(event), kind="resources")
        cluster.api.patch_status(f"{ns}.example.test/v1", "Widget", "sample", ns, {"phase": phase})
        return run.wait().code

    assert [deploy(1, "failed"), deploy(2, "ready")] == [1, 0]


def test_a_job_that_was_never_seen_to_succeed_is_not_ready_once_it_has_gone(app, cluster, ns):
    source = [job("task", "crash", spec={"ttlSecondsAfterFinished": 0})]
    app.deploy(source, "--no-wait")
    wait_until(lambda: not names(cluster, ns, "Job", "batch/v1"), "the Job's removal")

    app.inspect("--exit-code", expect=3)
    assert app.deploy(source, expect=1).error["code"] == "not_ready"


@pytest.mark.engines("kubectl")
def test_each_pod_of_a_long_rollout_gets_its_own_grace(app):
    app.deploy([statefulset("db", "outage-3", spec={"replicas": 5})], "--fail-after", "12s")


@pytest.mark.engines("kubectl")
def test_a_deadline_that_passed_before_the_run_gets_a_grace(app, cluster, ns):
    needy = deployment(
        "web",
        "slow-2",
        spec={"progressDeadlineSeconds": 1},
        container={"envFrom": [{"configMapRef": {"name": "settings"}}]},
    )
    assert "ProgressDeadlineExceeded" in app.deploy([needy], expect=1).error["message"]
    app.deploy([needy, configmap()])


@pytest.mark.engines("helm")
def test_a_retry_names_the_cause_while_helm_waits_to_run_a_hook(app, tmp_path):
    source = chart(tmp_path / "chart", [deployment("web", "crash"), hook(job("after"), "post-install,post-upgrade")])
    for _ in range(2):
        [blocker] = app.deploy(source, *SOON, "--timeout", "90s", expect=1).app["blockers"]
        assert blocker["reason"] == "CrashLoopBackOff"


@pytest.mark.engines("kubectl")
def test_a_quota_on_a_parallel_job_and_a_templates_claim_are_named(app, cluster, ns):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "one"}}
    cluster.api.create(quota | {"spec": {"hard": {"requests.cpu": "1"}}}, ns)
    wait_until(lambda: cluster.api.get("v1", "ResourceQuota", "one", ns)["status"], "the quota's status")
    source = [
        job("task", "slow", spec={"parallelism": 2}, container={"resources": {"requests": {"cpu": "1"}}}),
        statefulset(
            spec={"volumeClaimTemplates": [pvc(storage_class="absent")]},
            container={"resources": {"requests": {"cpu": "0"}}},
        ),
    ]

    said = {
        each["kind"]: each["message"] for each in app.deploy(source, "--timeout", "10s", expect=124).app["blockers"]
    }

    assert (
        "exceeded quota" in said["Job"]
        and 'claim data-db-0: storageclass.storage.k8s.io "absent"' in said["StatefulSet"]
    )
