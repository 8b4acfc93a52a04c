"""The simulated node does what docs/development.md says."""

import pytest

from tests.support import ApiError, configmap, deployment, job, pod, pvc, secret, statefulset, wait_until


@pytest.fixture
def api(cluster):
    return cluster.api


def status_when(api, ns, check, kind="Pod", name="solo"):
    version = {"Job": "batch/v1", "Deployment": "apps/v1", "StatefulSet": "apps/v1"}.get(kind, "v1")

    def matching():
        status = api.get(version, kind, name, ns)["status"]
        return check(status) and status

    return wait_until(matching, f"the status of {kind} {name}")


def first_container(status, field="containerStatuses"):
    return status.get(field, [{"state": {}}])[0]


def waits_in(reason, field="containerStatuses"):
    return lambda status: first_container(status, field)["state"].get("waiting", {}).get("reason") == reason


def has(condition):
    return lambda status: any((c["type"], c["status"]) == (condition, "True") for c in status.get("conditions", []))


def event_message(api, ns, reason):
    events = wait_until(lambda: api.list("v1", "Event", ns, fields=f"reason={reason}"), f"a {reason} event")
    return "\n".join(event["message"] for event in events)  # they are listed by name, not by time


@pytest.mark.parametrize(
    ("image", "reason", "words", "event"),
    [
        pytest.param("missing", "ImagePullBackOff", "not found", "Failed", id="missing"),
        pytest.param("outage", "ImagePullBackOff", "connection refused", "Failed", id="outage"),
        pytest.param("invalid", "InvalidImageName", "invalid reference format", "InspectFailed", id="invalid"),
    ],
)
def test_an_image_that_cannot_be_pulled(api, ns, image, reason, words, event):
    api.create(pod(image=image), ns)
    status = status_when(api, ns, waits_in(reason))
    assert status["phase"] == "Pending"
    assert words in first_container(status)["state"]["waiting"]["message"]
    assert image in event_message(api, ns, event)
    with pytest.raises(ApiError, match="is waiting to start"):
        api.logs("solo", ns)


@pytest.mark.parametrize(
    ("image", "code", "reason", "logged"),
    [
        pytest.param("crash", 1, "Error", "fatal: simulated crash", id="crash"),
        pytest.param("oom", 137, "OOMKilled", "allocating memory", id="oom"),
        pytest.param("app:crash-noisy", 1, "Error", "\n::error::", id="noisy"),
        pytest.param("crash-leaky", 1, "Error", "password=canary", id="leaky"),
    ],
)
def test_a_crash_loop(api, ns, image, code, reason, logged):
    api.create(secret("login", {"password": "canary"}), ns)
    api.create(pod(image=image, container={"envFrom": [{"secretRef": {"name": "login"}}]}), ns)
    container = first_container(status_when(api, ns, waits_in("CrashLoopBackOff")))
    last = container["lastState"]["terminated"]
    assert (last["exitCode"], last["reason"], container["ready"]) == (code, reason, False)
    assert container["restartCount"] >= 1
    assert logged in api.logs("solo", ns, previous="true")


@pytest.mark.parametrize(
    ("image", "restarts"),
    [("ok", 0), ("zoom", 0), ("slow-1", 0), ("flaky-1", 2), ("outage-1", 0)],
)
def test_a_pod_that_gets_ready(api, ns, image, restarts):
    api.create(pod(image=image), ns)
    status = status_when(api, ns, has("Ready"))
    assert (status["phase"], first_container(status)["restartCount"]) == ("Running", restarts)
    assert not [condition for condition in status["conditions"] if "reason" in condition]
    assert api.logs("solo", ns, tailLines=1) == "running\n"


@pytest.mark.parametrize(("image", "event"), [("unready", "Unhealthy"), ("slow-600", "Started")])
def test_a_pod_that_runs_but_is_not_ready(api, ns, image, event):
    api.create(pod(image=image), ns)
    event_message(api, ns, event)
    status = api.get("v1", "Pod", "solo", ns)["status"]
    assert status["phase"] == "Running"
    assert not has("Ready")(status)


def test_a_missing_secret_then_key_holds_the_container_until_it_appears(api, ns):
    env = [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]
    api.create(pod(container={"env": env}), ns)
    status = status_when(api, ns, waits_in("CreateContainerConfigError"))
    assert first_container(status)["state"]["waiting"]["message"] == 'secret "login" not found'
    api.apply(secret("login", {"other": "x"}), ns)
    status_when(api, ns, lambda status: f"couldn't find key password in Secret {ns}/login" in str(status))
    api.apply(secret("login", {"password": "x"}), ns)
    status_when(api, ns, has("Ready"))


def test_a_missing_volume_holds_the_pod_until_it_appears(api, ns):
    api.create(pod(spec={"volumes": [{"name": "config", "configMap": {"name": "settings"}}]}), ns)
    assert 'configmap "settings" not found' in event_message(api, ns, "FailedMount")
    status_when(api, ns, waits_in("ContainerCreating"))
    api.create(configmap("settings"), ns)
    status_when(api, ns, has("Ready"))


def test_an_init_container_holds_the_others_until_it_succeeds(api, ns):
    api.create(pod(spec={"initContainers": [{"name": "init", "image": "example.test/crash"}]}), ns)
    status = status_when(api, ns, waits_in("CrashLoopBackOff", "initContainerStatuses"))
    assert status["phase"] == "Pending"
    assert waits_in("PodInitializing")(status)
    fixed = {"spec": {"initContainers": [{"name": "init", "image": "example.test/ok"}]}}
    api.patch("v1", "Pod", "solo", ns, fixed, type="strategic")
    status = status_when(api, ns, has("Ready"))
    assert first_container(status, "initContainerStatuses")["state"]["terminated"]["exitCode"] == 0


@pytest.mark.parametrize("policy", ["Never", "OnFailure"])
@pytest.mark.parametrize(("image", "verdict"), [("ok", "Complete"), ("slow-1", "Complete"), ("crash", "Failed")])
def test_a_job_ends(api, ns, policy, image, verdict):
    api.create(job("task", image, pod={"restartPolicy": policy}), ns)
    status = status_when(api, ns, lambda status: has("Complete")(status) or has("Failed")(status), "Job", "task")
    assert has(verdict)(status)


def test_a_rollout_replaces_pods_and_deletion_finishes(api, ns):
    api.apply(deployment("web", "one", replicas=2), ns)
    status_when(api, ns, has("Available"), "Deployment", "web")
    api.apply(deployment("web", "two", replicas=2), ns)

    def images():
        return [each["spec"]["containers"][0]["image"] for each in api.list("v1", "Pod", ns)]

    wait_until(lambda: images() == ["example.test/two"] * 2, "only new pods")
    api.delete("apps/v1", "Deployment", "web", ns)
    wait_until(lambda: not images(), "the pods to go")


def test_claims_are_bound_at_once_or_when_used(api, ns):
    api.create(pvc("unused", storage_class="late"), ns)
    api.create(pvc("eager"), ns)
    api.create(statefulset("db", spec={"volumeClaimTemplates": [pvc("data", storage_class="late")]}), ns)
    status_when(api, ns, lambda status: status.get("readyReplicas"), "StatefulSet", "db")
    status_when(api, ns, lambda status: status["phase"] == "Bound", "PersistentVolumeClaim", "eager")
    claims = {each["metadata"]["name"]: each for each in api.list("v1", "PersistentVolumeClaim", ns)}
    assert [claims[name]["status"]["phase"] for name in ("data-db-0", "unused")] == ["Bound", "Pending"]
    api.delete("v1", "PersistentVolumeClaim", "eager", ns)
    wait_until(
        lambda: not api.find("v1", "PersistentVolume", claims["eager"]["spec"]["volumeName"]), "its volume to go"
    )
