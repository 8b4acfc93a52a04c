"""How long one object's errors have lasted, and so whether they are a failure yet."""

from collections.abc import Mapping

from msgspec.structs import replace

from kappwrap.health.assess import Assessment
from kappwrap.health.causes import Cause, Outlook
from kappwrap.manifest.objects import uid_of
from kappwrap.process.budget import now

GRACES = {Outlook.ABSENT: 15.0, Outlook.ERROR: 60.0}


class Clock:
    def __init__(self, graces: Mapping[Outlook, float]) -> None:
        self._graces = graces
        self._since: dict[str, float] = {}
        self._worst: dict[str, Outlook] = {}

    def reset(self) -> None:
        self._since.clear()
        self._worst.clear()

    def has_lasted(self, what: str, seconds: float) -> bool:
        return now() - self._since.setdefault(what, now()) >= seconds

    def timed(self, found: Assessment, *, is_inherited: bool = False, least: float = 0) -> Assessment:
        """Turns a cause that is final, or has outlasted its grace, into a failure.

        A failure that `is_inherited` from before the run gets a grace. Nothing fails in under `least` seconds.
        """
        status = found.verdict.status
        if status == "ready":
            self.reset()
        elif (
            status == "failed"
            and is_inherited
            and not self.has_lasted("inherited", max(self._graces[Outlook.ERROR], least))
        ):
            status = "progressing"
        if status == "progressing" and any(self._is_fatal(cause, least) for cause in found.causes):
            status = "failed"
        return (
            found if status == found.verdict.status else replace(found, verdict=replace(found.verdict, status=status))
        )

    def _is_fatal(self, cause: Cause, least: float) -> bool:
        if cause.outlook is Outlook.WAIT:
            return False
        key = f"{cause.family} {uid_of(cause.pod)}"  # in a long rollout, each pod gets a grace of its own
        # ImagePullBackOff does not always repeat what the registry said.
        worst = self._worst[key] = min(cause.outlook, self._worst.get(key, cause.outlook))
        return self.has_lasted(key, max(self._graces.get(worst, 0), least))
