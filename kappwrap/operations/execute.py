"""From a command and a stack to a result. Nothing is raised: a failure is in the result."""

import importlib
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kappwrap.engines.factory import Factory, site_of
from kappwrap.engines.registry import check_options, default_engine
from kappwrap.errors import EXIT_DIFFERS, BadInput, KappwrapError
from kappwrap.events import Event, OnEvent
from kappwrap.operations.job import Job, Run
from kappwrap.operations.options import Options
from kappwrap.operations.restricted import check_restricted
from kappwrap.operations.scheduler import Waits, schedule, skipped
from kappwrap.process.budget import CancelToken
from kappwrap.process.threads import in_background, parallel_map
from kappwrap.results import AppResult, Result
from kappwrap.spec.stack import Entry, Stack

Action = Callable[[Job], object]


class Verb(Struct, frozen=True):
    action: str  # MODULE.FUNCTION, imported only when it is used
    loads: bool = False  # it reads the sources
    order: int = 0  # 1 follows `needs`, -1 reverses them
    check: str | None = None  # runs for every app before the action runs for any


VERBS = {
    "deploy": Verb("deploy.deploy", loads=True, order=1),
    "plan": Verb("deploy.plan", loads=True),
    "delete": Verb("delete.delete", order=-1),
    "rollback": Verb("rollback.rollback", order=1),
    "migrate": Verb("migrate.migrate", order=1),
    "test": Verb("test.test"),
    "inspect": Verb("inspect.inspect"),
    "history": Verb("reading.history"),
    "get": Verb("reading.get"),
    "list": Verb("reading.list_apps"),
    "render": Verb("render.render", loads=True),
    "rbac": Verb("render.rbac", loads=True),
    "import": Verb("importing.import_objects"),
    "publish": Verb("publish.publish", loads=True, check="publish.check_publishable"),
    "cleanup": Verb("cleanup.find_strays"),
    "doctor": Verb("doctor.doctor"),
}


def execute(
    command: str, stack: Stack, options: Options, factory: Factory, on_event: OnEvent, cancel: CancelToken
) -> Result:
    run = Run(command, stack, site_of(factory), options, on_event, cancel, {})
    try:
        with factory:
            apps = _for_all(run, VERBS[command], _entries(run))
            if command == "cleanup":
                strays = [entry for key, found in list(run.shared.items()) if key[0] == "strays" for entry in found]
                apps += _for_all(run, VERBS["delete"], strays)
        result = _result(run, apps)
    except KappwrapError as error:
        result = Result.failed(command, error)
    on_event(Event(result))
    return result


def _entries(run: Run) -> Sequence[Entry]:
    """Most commands run for each app. Those that look for apps run for each cluster, or each namespace."""
    stack = run.stack
    if run.command == "cleanup" and not (stack.name and stack.defaults):
        raise BadInput("cleanup needs a file with a `name`", hint="add `name: NAME` to kappwrap.yaml and deploy it")
    if run.command == "cleanup" and stack.defaults:
        return [Entry(stack.defaults, *each) for each in stack.clusters.items()] or [Entry(stack.defaults)]
    if run.command in ("list", "import", "doctor"):
        places = {
            (each.cluster_name, run.options.all_namespaces or each.app.namespace): each
            for each in reversed(stack.entries)
        }
        return list(reversed(places.values()))
    return stack.entries


def _for_all(run: Run, verb: Verb, entries: Sequence[Entry]) -> list[AppResult]:
    jobs = [Job(run, entry) for entry in entries]
    loaded = parallel_map(lambda job: _attempt(job, lambda job: _prepare(job, verb)), jobs)
    if broken := next((job for job, ok in zip(jobs, loaded, strict=True) if not ok), None):
        return [result for job in jobs for result in (job.finish() if job.result.error else skipped(job, broken))]
    action = _imported(verb.action)

    def work(job: Job) -> list[AppResult]:
        job.start_clock()
        _attempt(job, action)
        return job.finish()

    parallel = len(jobs) if run.options.watch else run.options.parallel
    return schedule(jobs, _waits(run, jobs, verb), work, parallel)


def _prepare(job: Job, verb: Verb) -> None:
    """All that can be found wrong without a cluster, before any app is touched."""
    job.start_clock()
    if job.options.restricted is not None:
        check_restricted(job.entry, job.options.restricted)
    default_engine(job.app)
    check_options(job.app.engine, job.app.raw_options)
    if verb.loads:
        in_background(lambda: job.sources)(job.budget)  # a read of stdin or a pipe may block for ever
    if verb.check:
        _imported(verb.check)(job)


def _attempt(job: Job, action: Action) -> bool:
    try:
        job.budget.check()
        action(job)
    except KappwrapError as error:
        job.fail(error)
    except Exception as error:
        job.fail(internal(error))
    return job.result.error is None


def internal(error: Exception) -> KappwrapError:
    import os
    import traceback

    if os.environ.get("KAPPWRAP_DEBUG"):
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return KappwrapError(
        f"{type(error).__name__}: {error} (at {os.path.basename(frame.filename)}:{frame.lineno})",
        hint="this is a fault in kappwrap; please report it, with the traceback that KAPPWRAP_DEBUG=1 prints",
    )


def _waits(run: Run, jobs: Sequence[Job], verb: Verb) -> Waits:
    if not verb.order or run.command == "cleanup":
        return {}
    by_key = {job.entry.key: job for job in jobs}
    waits: dict[Job, list[Job]] = {job: [] for job in jobs}
    for key, earlier in run.stack.prerequisites().items():
        for other in earlier:
            first, then = (by_key[other], by_key[key])[:: verb.order]
            waits[then].append(first)
    return waits


def _result(run: Run, apps: list[AppResult]) -> Result:
    warnings = tuple(run.shared.get("warnings", ()))
    result = replace(Result.of(run.command, tuple(apps)), dry_run=run.options.dry_run, warnings=warnings)
    if run.command == "doctor":
        checks = tuple(dict.fromkeys(check for app in apps for check in app.checks))
        return replace(result, apps=(), checks=checks, warnings=tuple(text for app in apps for text in app.warnings))
    if run.options.plan_out and result.exit_code in (0, EXIT_DIFFERS):
        from kappwrap.operations.planfile import write_plan

        write_plan(run, run.options.plan_out)
    return result


def _imported(name: str) -> Action:
    module, _, function = name.partition(".")
    action: Action = getattr(importlib.import_module(f"kappwrap.operations.{module}"), function)
    return action
