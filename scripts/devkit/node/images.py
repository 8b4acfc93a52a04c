"""What a container does over time, read from its image's name. Pure functions of the clock."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from devkit.api import Object
from devkit.node import timestamp

NOISE = (
    "\x1b[31mred\x1b[0m \x1b[2J\x1b]0;window title\x07",
    "bell\x07 backspace\x08 null\x00 return\roverwritten",
    "::error::a workflow command",
    '<script>alert("logs")</script> <b>bold</b> ]]> &amp;',
    "[bold red]markup[/] | `code` ``` {{ template }}",
)


class Notice(NamedTuple):
    """A Kubernetes Event to be."""

    type: str
    reason: str
    message: str
    times: int = 1


@dataclass(frozen=True)
class Run:
    """One container at one instant."""

    state: Object
    last_state: Object = field(default_factory=dict)
    ready: bool = False
    restarts: int = 0
    notices: tuple[Notice, ...] = ()
    changes_at: float = math.inf

    @property
    def exit_code(self) -> int | None:
        return self.state.get("terminated", {}).get("exitCode")

    @property
    def has_run(self) -> bool:
        return "waiting" not in self.state or bool(self.last_state)


def says(image: str, word: str) -> float | None:
    """None unless a word of the image starts so; else the N of `word-N`, or infinity without one."""
    found = re.search(rf"(?<![a-z]){word}(?:-(\d+))?", image.lower())
    return found and (float(found[1]) if found[1] else math.inf)


def waiting(reason: str, message: str = "", *notices: Notice, changes_at: float = math.inf) -> Run:
    state = {"reason": reason, "message": message} if message else {"reason": reason}
    return Run({"waiting": state}, notices=notices, changes_at=changes_at)


def pull_failure(image: str, since: float, now: float) -> Run | None:
    if says(image, "invalid"):
        cause = f'Failed to apply default image tag "{image}": couldn\'t parse image name "{image}": '
        cause += "invalid reference format"
        notices = Notice("Warning", "InspectFailed", cause), Notice("Warning", "Failed", "Error: InvalidImageName")
        return waiting("InvalidImageName", cause, *notices)
    cause = f'failed to pull and unpack image "{image}": failed to resolve reference "{image}": '
    if lasts := says(image, "missing"):
        cause = f"rpc error: code = NotFound desc = {cause}{image}: not found"
    elif lasts := says(image, "outage"):
        cause += "failed to do request: dial tcp 192.0.2.1:443: connect: connection refused"
    if not lasts or now >= since + lasts:
        return None
    tries, last, following = back_off(since, now)
    notices = (
        Notice("Normal", "Pulling", f'Pulling image "{image}"', tries),
        Notice("Warning", "Failed", f'Failed to pull image "{image}": {cause}', tries),
        Notice("Warning", "Failed", "Error: ErrImagePull", tries),
    )
    if now < last + 2:
        return waiting("ErrImagePull", cause, *notices, changes_at=min(last + 2, since + lasts))
    backing_off = f'Back-off pulling image "{image}"'
    notices += (
        Notice("Normal", "BackOff", backing_off, tries),
        Notice("Warning", "Failed", "Error: ImagePullBackOff", tries),
    )
    message = f"{backing_off}: ErrImagePull: {cause}"
    return waiting("ImagePullBackOff", message, *notices, changes_at=min(following, since + lasts))


def run(container: Object, pod_label: str, policy: str, since: float, now: float, *, hurried: bool) -> Run:
    """A container that started at `since`. Unless its restart policy is Always, it is one that runs to its end."""
    name, image = container["name"], container["image"]
    notices: tuple[Notice, ...] = (
        Notice("Normal", "Pulled", f'Container image "{image}" already present on machine'),
        Notice("Normal", "Created", f"Created container: {name}"),
        Notice("Normal", "Started", f"Started container {name}"),
    )
    settled = since + (says(image, "slow") or 0)
    if now < settled:
        return Run(_running(since), ready=policy != "Always", notices=notices, changes_at=settled)

    restarts, last_state = 0, {}
    code, reason = (137, "OOMKilled") if says(image, "oom") else (1, "Error")
    if lasts := math.inf if says(image, "oom") or says(image, "crash") else says(image, "flaky"):
        if policy == "Never":
            return Run(ended(code, reason, since, settled), notices=notices)
        healed = settled + lasts
        restarts, last, following = back_off(settled, min(now, healed), hurried=hurried)
        last_state = ended(code, reason, last, last)
        if now < healed:
            where = f"container={name} pod={pod_label}"
            message = f"back-off {following - last:.0f}s restarting failed {where}"
            notice = Notice("Warning", "BackOff", f"Back-off restarting failed container {name} in pod {pod_label}")
            state = waiting("CrashLoopBackOff", message).state
            notices += (notice._replace(times=restarts),)
            return Run(state, last_state, False, restarts, notices, min(following, healed))
        restarts, since, settled = restarts + 1, healed, healed

    if says(image, "unready"):
        tries, _, following = back_off(since, now)
        probe = Notice("Warning", "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503", tries)
        return Run(_running(since), last_state, False, restarts, (*notices, probe), following)
    if policy == "Always":
        return Run(_running(since), last_state, True, restarts, notices)
    return Run(ended(0, "Completed", since, settled), last_state, False, restarts, notices)


def back_off(since: float, now: float, *, hurried: bool = False) -> tuple[int, float, float]:
    """Tries so far, and the times of the last and the next: 10 s apart, doubling up to 5 min, as a kubelet's are."""
    tries, last, gap = 1, since, 1 if hurried else 10
    while last + gap <= now:
        tries, last, gap = tries + 1, last + gap, 1 if hurried and tries < 10 else min(gap * 2, 300)
    return tries, last, last + gap


def ended(code: int, reason: str, started: float, finished: float) -> Object:
    times = {"startedAt": timestamp(started), "finishedAt": timestamp(finished)}
    return {"terminated": {"exitCode": code, "reason": reason, **times}}


def log_lines(container: Object, state: Object, env: dict[str, str]) -> list[str]:
    """What one life of a container printed, given the state that it is in or ended in."""
    image = container["image"]
    lines = [f"starting {container['name']} from {image}"]
    if says(image, "leaky"):
        lines += [f"{name}={value}" for name, value in env.items()]
    if says(image, "noisy"):
        lines += NOISE
    last = {None: "running", 0: "done", 137: "allocating memory"}
    return [*lines, last.get(state.get("terminated", {}).get("exitCode"), "fatal: simulated crash")]


def _running(since: float) -> Object:
    return {"running": {"startedAt": timestamp(since)}}
