"""A filter program whose work is done in this process. Its text passes through named pipes, never a file."""

import contextlib
import os
import shlex
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

# Without the last line the answer may have been cut short, and a short manifest would delete objects.
_END = "# end"
_SCRIPT = """cat >{question} && answer=$(cat {answer}) || exit 1
case $answer in *'{end}') printf '%s\\n' "${{answer%'{end}'}}" ;; *) exit 1 ;; esac
"""


@contextlib.contextmanager
def filter_script(folder: Path, function: Callable[[bytes], str]) -> Iterator[Path]:
    """A script for /bin/sh that prints `function(stdin)`, once. What `function` raises fails it, and is raised here."""
    question, answer, script = folder / "question", folder / "answer", folder / "filter.sh"
    for pipe in (question, answer):
        os.mkfifo(pipe, 0o600)
    script.write_text(_SCRIPT.format(question=shlex.quote(str(question)), answer=shlex.quote(str(answer)), end=_END))
    errors: list[Exception] = []
    over = threading.Event()

    def serve() -> None:
        with contextlib.suppress(OSError):  # the script was killed, or never run
            asked, reply = question.read_bytes(), ""
            try:
                reply = "" if over.is_set() else f"{function(asked)}\n{_END}"
            except Exception as error:
                errors.append(error)
            with open(os.open(answer, os.O_WRONLY), "wb") as pipe:
                pipe.write(reply.encode())

    server = threading.Thread(target=serve, daemon=True)
    server.start()
    try:
        yield script
    finally:
        over.set()
        for pipe in (question, answer):
            unblocking = os.open(pipe, os.O_RDWR)
            pipe.unlink()
            os.close(unblocking)
        server.join()
        if errors:
            raise errors[0]
