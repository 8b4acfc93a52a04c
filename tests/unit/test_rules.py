"""Readiness rules for states that the sandbox does not reach by itself."""

import pytest

from kappwrap.health.rules import Facts, judge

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
