"""Runs the kappwrap command as a user would, and reads what it printed."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import psutil
from devkit.waiting import wait_until


@dataclass(frozen=True, repr=False)
class Outcome:
    args: tuple[str, ...]
    code: int
    stdout: str
    stderr: str

    @cached_property
    def events(self):
        """Every JSON value on stdout: the lines of `-o jsonl`, or the one result of `-o json`."""
        with suppress(ValueError):
            return [json.loads(self.stdout)]
        with suppress(ValueError):
            return [json.loads(line) for line in self.stdout.rstrip("\n").split("\n")]
        raise AssertionError(f"stdout is not JSON\n{self}")

    @property
    def result(self):
        last = self.events[-1]
        assert last.get("kind") == "result", f"stdout does not end with a result\n{self}"
        return last.get("result", last)

    @property
    def apps(self):
        return {app["name"]: app for app in self.result["apps"]}

    @property
    def app(self):
        assert len(self.result["apps"]) == 1, f"not exactly one app\n{self}"
        return self.result["apps"][0]

    @property
    def error(self):
        return self.result.get("error")

    def expect(self, code):
        """Checks the exit code, unless that is None."""
        assert code is None or self.code == code, f"expected exit {code}\n{self}"
        return self

    def __repr__(self):
        return (
            f"kappwrap {' '.join(self.args)} exited {self.code}\n"
            f"--- stdout\n{_ends(self.stdout)}\n--- stderr\n{_ends(self.stderr)}"
        )


class Run:
    """A run in the background. Its output goes to files, so it never blocks on a pipe that nobody reads."""

    def __init__(self, args, env, cwd, folder, input):
        self.args = tuple(map(str, args))
        # Every descendant inherits this entry of PATH, even an engine whose environment is allow-listed.
        self.marker = f"/nonexistent/{uuid.uuid4().hex}"
        stem = folder / os.path.basename(self.marker)
        stdin, self._stdout, self._stderr = (stem.with_suffix(suffix) for suffix in (".in", ".out", ".err"))
        stdin.write_bytes(input.encode() if isinstance(input, str) else input or b"")
        with stdin.open("rb") as given, self._stdout.open("wb") as out, self._stderr.open("wb") as err:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "kappwrap", *self.args],
                env={**env, "PATH": f"{env.get('PATH', os.defpath)}{os.pathsep}{self.marker}"},
                cwd=cwd,
                stdin=subprocess.PIPE if input is None else given,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._stdout.read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_bytes().decode(errors="replace")

    @property
    def events(self):
        """The whole lines of `-o jsonl` so far."""
        return [json.loads(line) for line in self.stdout.split("\n")[:-1]]

    def wait_for(self, match=None, timeout=60, **fields):
        """The first event for which `match(event)` holds and that has these fields, such as kind="output"."""

        def first():
            has_ended = self.process.poll() is not None
            for event in self.events:
                if all(event.get(key) == value for key, value in fields.items()) and (match is None or match(event)):
                    return event
            assert not has_ended, f"the run ended without that event\n{self._outcome()}"
            return None

        try:
            return wait_until(first, f"an event {fields}", timeout)
        except TimeoutError as error:
            raise AssertionError(f"{error}\n{self._outcome()}") from None

    def send(self, line):
        """Writes a line, or a value as one line of JSON, to stdin."""
        self.process.stdin.write(f"{line if isinstance(line, str) else json.dumps(line)}\n".encode())
        self.process.stdin.flush()

    def signal(self, number):
        """Signals kappwrap alone, not its children."""
        self.process.send_signal(number)

    def kill(self):
        self.signal(signal.SIGKILL)
        return self.wait()

    def wait(self, expect=None, timeout=240):
        """Closes stdin and waits for the end."""
        if self.process.stdin:
            with suppress(BrokenPipeError):
                self.process.stdin.close()
        try:
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running after {timeout}s\n{self._outcome()}") from None
        return self._outcome().expect(expect)

    def strays(self):
        """Live processes that descend from this run, orphans included."""
        return [process for process in marked_processes(self.marker) if process.pid != self.pid]

    def _outcome(self):
        return Outcome(self.args, self.process.poll(), self.stdout, self.stderr)


class Kappwrap:
    """`kw(*args)` runs to the end; `kw.start(*args)` returns at once. In `env`, None unsets a variable."""

    def __init__(self, env, cwd, folder):
        self.cwd, self.home, self.tmp, self._folder = cwd, folder / "home", folder / "tmp", folder
        self.home.mkdir()
        self.tmp.mkdir()
        self.env = {**env, "HOME": str(self.home), "TMPDIR": str(self.tmp)}
        self._runs = []

    def __call__(self, *args, expect=None, timeout=240, input="", **options):
        return self.start(*args, input=input, **options).wait(expect, timeout)

    def start(self, *args, env=None, cwd=None, input=None):
        merged = {**os.environ, **self.env, **(env or {})}
        env = {name: str(value) for name, value in merged.items() if value is not None}
        self._runs.append(Run(args, env, cwd or self.cwd, self._folder, input))
        return self._runs[-1]

    def strays(self):
        """Live processes that descend from any run of this test."""
        own = {run.pid for run in self._runs}
        return [process for process in marked_processes(*(run.marker for run in self._runs)) if process.pid not in own]

    def leftovers(self):
        """What the runs have left in their TMPDIR."""
        return sorted(self.tmp.rglob("*"))

    def close(self):
        for run in self._runs:
            run.kill()
        for process in self.strays():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def marked_processes(*markers):
    """Live processes with one of these strings in their PATH or TMPDIR."""
    found = []
    for process in psutil.process_iter() if markers else ():
        with suppress(psutil.Error):
            env = process.environ()
            if any(marker in env.get(name, "") for marker in markers for name in ("PATH", "TMPDIR")):
                found.append(process)
    return found


def _ends(text, keep=3000):
    return text if len(text) <= 2 * keep else f"{text[:keep]}\n[...]\n{text[-keep:]}"
