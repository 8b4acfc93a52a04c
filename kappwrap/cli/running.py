"""Running a command whose flags have been parsed."""

import gc
import os
import signal
import time
from collections.abc import Callable, Mapping
from typing import Any

import click

from kappwrap.cli.selection import invocation_of, stack_of
from kappwrap.cluster.access import Access
from kappwrap.errors import BadInput, Cancelled, KappwrapError
from kappwrap.process.budget import Budget, CancelToken, cancel_with
from kappwrap.report.reporter import Reporter, Wanted
from kappwrap.report.text import json_line
from kappwrap.results import AppResult, Result
from kappwrap.spec.files import check_writable
from kappwrap.spec.stack import Stack

Given = Mapping[str, Any]

_LAST_WORDS = 2.0  # seconds that a cancelled run waits for a reader that has stalled


def run(command: str, given: Given) -> int:
    cancel = _cancelled_by_signals()
    asks = not given.get("yes") and os.isatty(0) and os.isatty(2)
    reporter = Reporter(command, Wanted(**_fields_of(Wanted, given), asks=asks))
    try:
        result = _result(command, given, reporter, cancel, asks=asks)
    except KappwrapError as error:
        result = Result.failed(command, error)
    except Exception as error:
        from kappwrap.operations.execute import internal

        result = Result.failed(command, internal(error))
    reporter.finish(result, _impatience(cancel))
    return result.exit_code


def work(_: str, given: Given) -> int:
    cancel = _cancelled_by_signals()
    gc.set_threshold(5000, 10, 10)  # unlike a single run, a worker lives long enough for its garbage to matter
    from kappwrap.engines.factory import Factory
    from kappwrap.operations.options import Options
    from kappwrap.worker.server import Worker

    if given.get("restricted") and "namespace" not in given:
        raise click.UsageError("--restricted needs -n")
    options = Options(
        parallel=given.get("parallel", 8), restricted=given["namespace"] if given.get("restricted") else None
    )
    return Worker(
        Factory(given.get("kubeconfig"), given.get("context")), options, given.get("namespace"), cancel
    ).serve()


def print_schema(_: str, given: Given) -> int:
    from kappwrap.report.schemas import SCHEMAS

    click.echo(json_line(SCHEMAS[given["what"]](), indent=2), nl=False)
    return 0


def print_completion(_: str, given: Given) -> int:
    from click.shell_completion import get_completion_class

    completer = get_completion_class(given["shell"])
    assert completer
    click.echo(
        completer(click.get_current_context().find_root().command, {}, "kappwrap", "_KAPPWRAP_COMPLETE").source()
    )
    return 0


def _result(command: str, given: Given, reporter: Reporter, cancel: CancelToken, *, asks: bool) -> Result:
    _check_outputs_apart(given)
    reporter.check()
    if "plan_out" in given:
        check_writable(given["plan_out"])
    invocation = invocation_of(given)
    stack = stack_of(command, invocation, given)
    with Access() as access:
        # The proxy starts while the rest of kappwrap is imported and the sources are read.
        if stack.entries and command not in ("render", "publish"):
            access.warm_up(given.get("kubeconfig"), stack.entries[0].cluster.context or invocation.get("context"))
        return _execute(command, given, invocation, stack, access, reporter, cancel, asks=asks)


def _execute(
    command: str,
    given: Given,
    invocation: Given,
    stack: Stack,
    access: Access,
    reporter: Reporter,
    cancel: CancelToken,
    *,
    asks: bool,
) -> Result:
    from kappwrap.engines.factory import Factory, site_of
    from kappwrap.operations.execute import execute
    from kappwrap.operations.options import Options

    own: dict[str, Any] = {
        "restricted": given["namespace"] if given.get("restricted") else None,
        "invocation": invocation,
    }
    options = Options(**_fields_of(Options, given) | own, confirm=reporter.confirm if asks else None)
    entries = () if command == "cleanup" else stack.entries
    reporter.start(
        [AppResult(name=each.app.name, cluster=each.cluster_name, needs=tuple(each.needs)) for each in entries]
    )
    factory = Factory(given.get("kubeconfig"), invocation.get("context"))
    site_of(factory).access = access
    return execute(command, stack, options, factory, reporter.take, cancel)


def _check_outputs_apart(given: Given) -> None:
    read = [*given.get("files", ()), *given.get("values", ()), *map(given.get, ("config", "plan_in", "kubeconfig"))]
    used = {os.path.realpath(path) for path in read if path}
    for path in filter(None, (given.get("plan_out"), *dict.fromkeys(given.get("reports", ())))):
        if os.path.realpath(path) in used:
            raise BadInput(f"cannot write {path}: this command also uses it for something else", hint="pick another")
        used.add(os.path.realpath(path))


def _fields_of(kind: Any, given: Given) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in kind.__struct_fields__}


def _cancelled_by_signals() -> CancelToken:
    token = CancelToken()

    def handle(number: int, _: object) -> None:
        cancel_with(
            token,
            Cancelled(f"cancelled by {signal.Signals(number).name}", hint="run it again to finish", signum=number),
        )

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handle)
    return token


def _impatience(cancel: CancelToken) -> Callable[[], bool]:
    budget, end = Budget(cancel=cancel), time.monotonic() + _LAST_WORDS
    return lambda: budget.reason is not None and time.monotonic() > end
