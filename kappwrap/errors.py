"""The errors that kappwrap reports. Each has a code for programs, and a cause and a next step for people."""

import signal


def encodable(text: str) -> str:
    """A path or an argument that is not UTF-8 holds surrogates, which no JSON or report can."""
    return text.encode(errors="backslashreplace").decode()


class KappwrapError(Exception):
    """Something that kappwrap could not do: `message` is the cause, `hint` the next step."""

    code = "internal"
    exit_code = 1

    def __init__(self, message: str, *, hint: str = "") -> None:
        self.message, self.hint = encodable(message), encodable(hint)
        super().__init__(self.message)


class EngineFailed(KappwrapError):
    code = "engine_failed"


class EngineInterrupted(EngineFailed):
    """The engine gave up on a fault that passes, such as a dropped connection. Trying again may work."""


class NotReady(KappwrapError):
    code = "not_ready"


class Rejected(KappwrapError):
    code = "rejected"


class NotFound(KappwrapError):
    code = "not_found"


class LockLost(KappwrapError):
    code = "lock_lost"


class BadInput(KappwrapError):
    code, exit_code = "bad_input", 2


class ToolMissing(KappwrapError):
    code, exit_code = "tool_missing", 2


class Forbidden(KappwrapError):
    code, exit_code = "forbidden", 4


class Unauthenticated(KappwrapError):
    code, exit_code = "unauthenticated", 4


class Unreachable(KappwrapError):
    code, exit_code = "unreachable", 4


class Locked(KappwrapError):
    code, exit_code = "locked", 5


class Busy(KappwrapError):
    """A worker's queue is full."""

    code, exit_code = "busy", 5


class Guarded(KappwrapError):
    code, exit_code = "guard", 6


class StalePlan(KappwrapError):
    code, exit_code = "stale_plan", 6


class TimedOut(KappwrapError):
    code, exit_code = "timeout", 124


class Cancelled(KappwrapError):
    code = "cancelled"

    def __init__(self, message: str = "cancelled", *, hint: str = "", signum: int = signal.SIGINT) -> None:
        super().__init__(message, hint=hint)
        self.exit_code = 128 + signum


class Superseded(Cancelled):
    """A later request for the same app took this one's place."""


EXIT_DIFFERS = 3  # with --exit-code: there are changes, drift or objects that are not ready
