"""Readiness rules for states that the sandbox does not reach by itself."""

import pytest

from kappwrap.health.assess import World, assess
from kappwrap.health.causes import Outlook, pod_cause
from kappwrap.health.feeds import context_feeds
from kappwrap.health.rules import Facts, judge
from kappwrap.manifest.objects import Ref, ref_of

STALLED = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
PARTITION = {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}}


def live(kind, spec=None, *, group="apps", observed=2, **status):
    seen = {} if observed is None else {"observedGeneration": observed}
    return {
        "apiVersion": f"{group}/v1".lstrip("/"),
        "kind": kind,
        "metadata": {"name": "x", "generation": 2},
        "spec": spec or {},
        "status": seen | status,
    }


def custom(**condition):
    return live("Widget", group="example.test", observed=None, conditions=[condition])


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        pytest.param(live("Deployment", replicas=1, updatedReplicas=1, availableReplicas=1), "ready", id="rolled"),
        pytest.param(
            live("Deployment", replicas=2, updatedReplicas=1, availableReplicas=1), "progressing", id="old-pod-serves"
        ),
        pytest.param(
            live("Deployment", observed=1, replicas=1, updatedReplicas=1, availableReplicas=1),
            "progressing",
            id="stale-good",
        ),
        pytest.param(live("Deployment", observed=1, conditions=[STALLED]), "progressing", id="stale-bad"),
        pytest.param(live("Deployment", conditions=[STALLED]), "failed", id="deadline"),
        pytest.param(live("Deployment", {"replicas": 0}, observed=None), "progressing", id="never-observed"),
        pytest.param(
            live("StatefulSet", PARTITION, replicas=3, availableReplicas=3, updatedReplicas=1), "ready", id="partition"
        ),
        pytest.param(
            live("StatefulSet", PARTITION, replicas=3, availableReplicas=3), "progressing", id="above-partition"
        ),
        pytest.param(
            live("DaemonSet", desiredNumberScheduled=2, numberAvailable=2, updatedNumberScheduled=1),
            "progressing",
            id="daemons",
        ),
        pytest.param(
            live("DaemonSet", {"updateStrategy": {"type": "OnDelete"}}, desiredNumberScheduled=2, numberAvailable=2),
            "ready",
            id="on-delete",
        ),
        pytest.param(live("Job", group="batch", active=1), "progressing", id="running-job"),
        pytest.param(live("Job", {"suspend": True}, group="batch"), "ready", id="suspended"),
        pytest.param(live("Pod", group="", phase="Failed"), "failed", id="failed-pod"),
        pytest.param(live("PersistentVolumeClaim", group="", phase="Lost"), "failed", id="lost"),
        pytest.param(live("APIService", group="apiregistration.k8s.io"), "progressing", id="api-service"),
        pytest.param(
            live(
                "CustomResourceDefinition",
                group="apiextensions.k8s.io",
                conditions=[{"type": "NamesAccepted", "status": "False"}],
            ),
            "failed",
            id="clash",
        ),
        pytest.param(custom(type="Ready", status="True"), "ready", id="custom"),
        pytest.param(custom(type="Ready", status="Unknown"), "progressing", id="custom-unknown"),
        pytest.param(custom(type="Ready", status="True", observedGeneration=1), "progressing", id="stale-condition"),
        pytest.param(custom(type="Reconciling", status="True"), "progressing", id="reconciling"),
    ],
)
def test_verdict(obj, expected):
    assert judge(obj, Facts()).status == expected


def test_an_earlier_rollouts_deadline_does_not_fail_the_next():
    before = live("Deployment", {"template": "bad"}, conditions=[STALLED])
    assert judge(before | {"spec": {"template": "good"}}, Facts(before)).status == "progressing"


def a_pod(image="app:1", **status):
    spec = {"restartPolicy": "Always", "containers": [{"name": "app", "image": image}]}
    return live("Pod", spec, group="", **status)


def test_a_pods_new_image_is_not_ready_by_the_old_container():
    def running(image, container):
        statuses = [{"name": "app", "containerID": container}]
        return a_pod(
            image, phase="Running", conditions=[{"type": "Ready", "status": "True"}], containerStatuses=statuses
        )

    facts = Facts(before=running("app:1", "old"))
    assert [judge(running("app:2", each), facts).status for each in ("old", "new")] == ["progressing", "ready"]


@pytest.mark.parametrize(("state", "expected"), [("waiting", Outlook.ERROR), ("running", None)])
def test_a_failed_mount_no_longer_counts_once_a_container_runs(state, expected):
    pod = a_pod(phase="Pending", initContainerStatuses=[{"name": "init", "state": {state: {"reason": "Any"}}}])
    cause = pod_cause(pod, [{"reason": "FailedMount", "message": 'secret "tls" not found'}], retried=False)
    assert (cause and cause.outlook) == expected


def test_an_evicted_pod_does_not_fail_its_workload():
    owner = live("ReplicaSet")
    owner["metadata"]["uid"] = "owner"
    evicted = a_pod(phase="Failed", containerStatuses=[{"name": "app", "state": {"terminated": {"exitCode": 137}}}])
    evicted["metadata"] |= {"uid": "pod", "ownerReferences": [{"uid": "owner"}]}

    found = assess(owner, Facts(), World({ref_of(evicted): evicted}, {}, ()))

    assert [cause.outlook for cause in found.causes] == [Outlook.WAIT]


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        pytest.param([{"app": "a", "tier": "x"}, {"app": "b"}], "app in (a,b)", id="shared-key"),
        pytest.param([{"app": "a"}, {"name": "b"}], None, id="none-shared"),
        pytest.param([{"app": "a"}, None], None, id="no-labels"),
        pytest.param([{"app": "a b"}], None, id="invalid"),
    ],
)
def test_only_pods_that_the_app_can_own_are_watched(selectors, expected):
    objects = {
        Ref("apps", "Deployment", "shop", str(index)): live("Deployment", {"selector": {"matchLabels": labels}})
        for index, labels in enumerate(selectors)
    }
    assert [feed.labels for feed in context_feeds(objects, objects) if feed.kind.kind == "Pod"] == [expected]
