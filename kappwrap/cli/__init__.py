"""The command line: flags to apps, and a result to an exit code. Until a command runs, only click is imported."""

import gc
import os
import sys


def main() -> None:
    # A run builds many small values that all live to its end, so frequent collections only cost time.
    gc.set_threshold(100_000, 20, 20)
    import click

    from kappwrap.cli.commands import kappwrap

    try:
        code = kappwrap.main(prog_name="kappwrap", standalone_mode=False)
    except click.ClickException as error:
        from kappwrap.cli.usage import report_usage

        code = report_usage(error, sys.argv[1:])
    except (click.Abort, KeyboardInterrupt):
        code = 130
    try:
        sys.stdout.flush()
    finally:
        os._exit(code or 0)  # all is written and every child has ended; freeing the heap would only take time
