"""What holds an app back, worst first, with the events and log lines that explain it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import astuple, replace

from kappwrap.cluster.api import PODS, Api
from kappwrap.errors import Forbidden, KappwrapError
from kappwrap.health.assess import Assessment, World
from kappwrap.health.causes import Cause, Outlook
from kappwrap.manifest.objects import Object, Ref, ref_of, uid_of
from kappwrap.process.threads import parallel_map
from kappwrap.results import Blocker

MOST = 10
_LOG_LINES = 20
_EVENTS = 3


class Logs:
    """Reads the end of a container's log, and remembers it for when the pod is gone."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._read: dict[tuple[str, str | None], tuple[str, ...]] = {}

    def of(self, api: Api, pod: Object, container: str | None, *, previous: bool = False) -> tuple[str, ...]:
        ref, key = ref_of(pod), (uid_of(pod), container)
        query = {"container": container, "tailLines": _LOG_LINES, "limitBytes": 64_000}
        for flag in ("true", None) if previous else (None,):
            try:
                text = api.within(api.budget.child(3)).text(
                    f"{PODS.path(ref.namespace, ref.name)}/log", query | {"previous": flag}
                )
            except Forbidden:
                self._warn(f"RBAC hides the logs of pods in namespace {ref.namespace}; grant `get` on pods/log")
                break
            except KappwrapError:
                continue
            if text:
                self._read[key] = tuple(text.splitlines())
                break
        return self._read.get(key, ())


def blockers(assessed: Mapping[Ref, Assessment], world: World, api: Api, logs: Logs) -> tuple[Blocker, ...]:
    ranked = sorted(
        (entry for ref, each in assessed.items() if each.verdict.status != "ready" for entry in _of(ref, each, world)),
        key=lambda entry: entry[0],
    )

    def with_logs(entry: tuple[int, Blocker, Cause | None]) -> Blocker:
        _, blocker, cause = entry
        if not (cause and cause.pod and (cause.family == "crash" or cause.reason == "Unhealthy")):
            return blocker
        return replace(blocker, logs=logs.of(api, cause.pod, cause.container, previous=cause.previous))

    return tuple(parallel_map(with_logs, ranked[:MOST]))


def headline(blocker: Blocker) -> str:
    subject = str(Ref(blocker.group, blocker.kind, blocker.namespace, blocker.name))
    if blocker.pod and blocker.kind != "Pod":
        subject += f", pod {blocker.pod}"
    return ": ".join(filter(None, (subject, blocker.reason, blocker.message)))


def _of(ref: Ref, found: Assessment, world: World) -> Iterator[tuple[int, Blocker, Cause | None]]:
    verdict = found.verdict
    rank = {"failed": -1, "pending": Outlook.WAIT + 2}.get(verdict.status)
    if not found.causes:
        events = _said(world.warnings(found.live))
        yield (
            rank or Outlook.WAIT + 1,
            Blocker(*astuple(ref), reason=verdict.reason, message=verdict.message, events=events),
            None,
        )
    alike: dict[tuple[str, str | None], list[Cause]] = defaultdict(list)
    for cause in found.causes:
        alike[cause.reason.replace("ErrImagePull", "ImagePullBackOff"), cause.container].append(cause)
    for cause, *others in alike.values():
        gave_up = f" ({verdict.reason})" if verdict.reason not in ("NotReady", "Failed", "Terminating") else ""
        blocker = Blocker(
            *astuple(ref),
            reason=cause.reason,
            message=cause.message + gave_up,
            pod=ref_of(cause.pod).name if cause.pod else None,
            container=cause.container,
            exit_code=cause.exit_code,
            count=1 + len(others),
            events=_said(world.warnings(cause.pod or found.live)),
        )
        yield rank or cause.outlook, blocker, cause


def _said(events: Sequence[Object]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f"{event.get('reason')}: {event.get('message')}" for event in events))[-_EVENTS:]
