"""Why work has to stop: it was cancelled, its time ran out, its lock lapsed, or a verdict is in."""

import math
import time
from collections.abc import Callable

from kappwrap.errors import Cancelled, KappwrapError, LockLost, TimedOut

TICK = 0.05  # blocked work looks at its budget this often


def now() -> float:
    # Unlike time.monotonic(), this clock runs on while a laptop sleeps, as a lease's time does.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class CancelToken:
    """Cancels runs from another thread or a signal handler. A second `cancel` skips the grace period."""

    # Plain attributes and no lock, since a signal handler may interrupt a thread that holds one.
    def __init__(self) -> None:
        self._reason: Cancelled | None = None
        self._urgent = False

    def cancel(self) -> None:
        cancel_with(self, Cancelled())

    @property
    def cancelled(self) -> bool:
        return self._reason is not None


def cancel_with(token: CancelToken, reason: Cancelled) -> None:
    token._urgent = token.cancelled
    token._reason = token._reason or reason


class Fence:
    """How long the holder of a lock may go on writing. Each renewal of the lock moves `until` forward."""

    def __init__(self, name: str, until: float) -> None:
        self.name = name  # shows in the command line of every guard that enforces this fence
        self.until = until  # on the clock of `now`
        self.guards: set[Callable[[], None]] = set()

    def move(self, until: float) -> None:
        self.until = until
        for heartbeat in list(self.guards):
            heartbeat()


class Budget:
    """One deadline and one cancel token. A child is also bound by all that binds its parent."""

    def __init__(
        self,
        seconds: float = math.inf,
        cancel: CancelToken | None = None,
        *,
        fence: Fence | None = None,
        parent: "Budget | None" = None,
    ) -> None:
        self._seconds = seconds
        self._deadline = now() + seconds
        self._token: CancelToken = cancel or (parent._token if parent else CancelToken())
        self._parent = parent
        self._stopped: KappwrapError | None = None
        self._cancellable = cancel is not None
        self.fence: Fence | None = fence or (parent.fence if parent else None)

    def child(self, seconds: float = math.inf, *, fence: Fence | None = None) -> "Budget":
        return Budget(seconds, fence=fence, parent=self)

    def afterwards(self, seconds: float) -> "Budget":
        """Time to tidy up once this budget is spent. Only a lapsed lock cuts it short."""
        spare = Budget(seconds, fence=self.fence)
        spare._token = self._token
        return spare

    def postpone(self, seconds: float) -> None:
        """Give back time that another limit governed, such as queueing for a lock."""
        self._deadline += seconds

    def stop(self, reason: KappwrapError) -> None:
        self._stopped = self._stopped or reason

    @property
    def urgent(self) -> bool:
        return self._token._urgent

    @property
    def reason(self) -> KappwrapError | None:
        if self._cancellable and self._token._reason:
            return self._token._reason
        if self._parent and (inherited := self._parent.reason):
            return inherited
        if self._stopped:
            return self._stopped
        if now() >= self._deadline:
            return TimedOut(f"timed out after {self._seconds:g}s", hint="raise --timeout if it only needs more time")
        if self.fence and now() >= self.fence.until:
            return LockLost(
                "the app's lock could not be renewed, so this run stopped before another could take over",
                hint="run it again; the next run repairs what this one left",
            )
        return None

    def check(self) -> None:
        if reason := self.reason:
            raise reason

    def remaining(self) -> float:
        return max(0.0, min(self._deadline - now(), self._parent.remaining() if self._parent else math.inf))

    def sleep(self, seconds: float) -> None:
        end = now() + seconds
        self.check()
        while (left := end - now()) > 0:
            time.sleep(min(left, TICK))
            self.check()
