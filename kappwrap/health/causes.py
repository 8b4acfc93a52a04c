"""Why a pod is not ready, or is not there, and whether waiting can help."""

import re
from collections.abc import Sequence
from enum import IntEnum

from msgspec import Struct

from kappwrap.health.rules import condition
from kappwrap.manifest.objects import Object, dig

_ABSENT = re.compile(r"not found|manifest unknown|denied|does not exist", re.IGNORECASE)
_DENIED = re.compile(r"denied (?:the )?request|violates PodSecurity|is invalid")


class Outlook(IntEnum):
    FINAL = 0
    ABSENT = 1  # an image that the registry says it lacks: the short grace
    ERROR = 2  # may heal within --fail-after
    WAIT = 3  # runs to the timeout


class Cause(Struct, frozen=True):
    outlook: Outlook
    reason: str
    message: str
    family: str = ""  # causes that alternate, such as ErrImagePull and ImagePullBackOff, share one timer
    pod: Object | None = None
    container: str | None = None
    exit_code: int | None = None
    previous: bool = False  # the log that tells is the previous container's


def pod_cause(pod: Object, events: Sequence[Object], *, retried: bool) -> Cause | None:
    """With `retried`, a Job is there to replace a pod that fails, and decides for itself when to give up."""
    status = pod.get("status") or {}
    if status.get("phase") == "Succeeded" or condition(pod, "Ready", "True"):
        return None
    containers = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    causes = [cause for each in containers if (cause := _container_cause(pod, each, retried))]
    if causes:
        return min(causes, key=lambda cause: cause.outlook)
    if unscheduled := condition(pod, "PodScheduled", "False"):
        return Cause(Outlook.WAIT, unscheduled.get("reason", "Unschedulable"), unscheduled.get("message", ""), pod=pod)
    if status.get("phase") == "Failed":
        return Cause(Outlook.WAIT, status.get("reason", "Failed"), status.get("message", ""), pod=pod)
    if not events:
        return None
    reason, message = events[-1].get("reason", ""), events[-1].get("message", "")
    has_started = any(dig(each, "state", "waiting") is None for each in containers)
    if reason == "FailedMount" and (has_started or condition(pod, "PodReadyToStartContainers", "True")):
        return None  # both come after the volumes are mounted
    lacking = reason == "FailedMount" and "not found" in message and status.get("phase") == "Pending"
    return Cause(Outlook.ERROR if lacking else Outlook.WAIT, reason, message, "config", pod)


def creation_cause(event: Object, *, is_fresh: bool) -> Cause:
    """From a controller's FailedCreate event. One from before this run may no longer hold."""
    message = event.get("message", "")
    outlook = Outlook.FINAL if _DENIED.search(message) else Outlook.ERROR if "not found" in message else Outlook.WAIT
    return Cause(outlook if is_fresh else Outlook.WAIT, "FailedCreate", message, "create")


def _container_cause(pod: Object, container: Object, retried: bool) -> Cause | None:
    name = container["name"]
    reason, message = (dig(container, "state", "waiting", key) or "" for key in ("reason", "message"))
    if reason in ("InvalidImageName", "ErrImageNeverPull") or "runAsNonRoot" in message:
        return Cause(Outlook.FINAL, reason, message, "image", pod, name)
    if reason in ("ErrImagePull", "ImagePullBackOff"):
        return Cause(Outlook.ABSENT if _ABSENT.search(message) else Outlook.ERROR, reason, message, "image", pod, name)
    if reason in ("CreateContainerConfigError", "CreateContainerError", "RunContainerError"):
        return Cause(Outlook.ERROR, reason, message, "config", pod, name)

    just_ended = dig(container, "state", "terminated")
    ended = just_ended or dig(container, "lastState", "terminated")
    if not ended or container.get("ready") or (just_ended and ended.get("exitCode") == 0):
        return None
    restarts, is_down = container.get("restartCount", 0), not dig(container, "state", "running")
    said = f"exited with code {ended.get('exitCode')}" + (f", restart count {restarts}" if restarts else "")
    # A container that runs again may simply be starting slowly.
    outlook = Outlook.ERROR if is_down and not retried else Outlook.WAIT
    if ended.get("reason") == "OOMKilled":
        spec = next((each for each in dig(pod, "spec", "containers") or () if each["name"] == name), None)
        reason, said = "OOMKilled", f"{said}; memory limit {dig(spec, 'resources', 'limits', 'memory') or 'not set'}"
        outlook = Outlook.FINAL if outlook is Outlook.ERROR and restarts else outlook
    reason = reason or ("CrashLoopBackOff" if restarts and is_down else ended.get("reason") or "Error")
    return Cause(outlook, reason, said, "crash", pod, name, ended.get("exitCode"), previous=not just_ended)
