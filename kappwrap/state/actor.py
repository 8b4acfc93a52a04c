"""Who is running, in words for people and in facts that can prove a process dead."""

import getpass
import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct


class Holder(Struct, frozen=True, rename="camel"):
    actor: str = "another run"
    command: str = ""
    since: str = ""
    machine: str = ""  # the boot and the PID namespace
    pid: int = 0
    started: str = ""  # the process's start, in ticks since boot

    @classmethod
    def current(cls, command: str) -> "Holder":
        return cls(actor(), command, timestamp(), _machine(), os.getpid(), _start_time(os.getpid()) or "")

    def __str__(self) -> str:
        return f"{self.actor} ({self.command}, since {self.since})" if self.since else self.actor


def timestamp(at: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def actor() -> str:
    env, user = os.environ, f"uid {os.getuid()}"
    with suppress(KeyError, OSError):
        user = env.get("GITHUB_ACTOR") or env.get("GITLAB_USER_LOGIN") or getpass.getuser()
    job = env.get("CI_JOB_URL") or env.get("BUILD_URL") or env.get("BUILDKITE_BUILD_URL")
    if run := env.get("GITHUB_RUN_ID"):
        job = f"{env.get('GITHUB_SERVER_URL', '')}/{env.get('GITHUB_REPOSITORY', '')}/actions/runs/{run}"
    return " ".join(filter(None, (f"{user}@{os.uname().nodename}", job)))


def is_provably_dead(holder: Holder, run: str) -> bool:
    """Only on the same machine, and only once the guards of its engines, which name the run, have gone too."""
    if not holder.machine or holder.machine != _machine() or _start_time(holder.pid) == holder.started:
        return False
    import psutil

    # Where other users' processes are hidden, as PID 1 then is, an absence proves nothing.
    processes = list(psutil.process_iter(["cmdline"]))
    return os.path.exists("/proc/1") and not any(run in (each.info["cmdline"] or ()) for each in processes)


def _machine() -> str:
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def _start_time(pid: int) -> str | None:
    """Ticks, unlike psutil's start time, do not move when the clock is set. None for a process that has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]
