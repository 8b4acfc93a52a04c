"""One module for each script. Each has a `main` that takes the arguments and returns the exit code."""

import importlib
import signal
import sys

from devkit.sandbox import SandboxError
from devkit.toolchain import ToolError


def run(command: str) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # as exceptions, so that a sandbox is stopped on the way out
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(importlib.import_module(f"devkit.commands.{command}").main(sys.argv[1:]))
    except (SandboxError, ToolError, TimeoutError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
