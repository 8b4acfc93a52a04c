"""A fault in the flags themselves, reported in the format that they ask for."""

import re
from collections.abc import Sequence

import click

from kappwrap.errors import BadInput
from kappwrap.report.reporter import Reporter, Wanted
from kappwrap.results import Result


def report_usage(error: click.ClickException, argv: Sequence[str]) -> int:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return BadInput.exit_code
    context = getattr(error, "ctx", None)
    command = context.info_name if context and context.parent else next(iter(argv), "") if not context else ""
    asked = re.findall(r"(?:^|\0)(?:-o\0?|--output[=\0])(jsonl?)(?=\0|$)", "\0".join(argv))
    help_command = " ".join(filter(None, ("kappwrap", command, "--help")))
    hint = "use `kappwrap plan`" if command == "deploy" and "--dry-run" in argv else f"see `{help_command}`"
    result = Result.failed(command or "", BadInput(" ".join(error.format_message().split()), hint=hint))
    Reporter(result.command, Wanted(output=asked[-1] if asked else "text")).finish(result, lambda: False)
    return result.exit_code
