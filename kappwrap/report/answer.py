"""A result in text mode: the answer for stdout, and what went wrong for stderr."""

from collections.abc import Iterator, Sequence

from kappwrap.manifest.writer import yaml_stream, yaml_text
from kappwrap.report import lines
from kappwrap.report.text import Paint, table, tally, title
from kappwrap.results import AppResult, Result

WRITES = ("deploy", "delete", "rollback", "migrate", "cleanup")


def answer(result: Result, paint: Paint) -> str:
    apps = result.apps
    if any(app.objects is not None for app in apps):
        # A part of the objects must not reach a pipe, where it would be taken for the whole.
        return "" if result.error else "".join(_manifests(app, is_alone=len(apps) == 1) for app in apps)
    return "".join(f"{line}\n" for line in _lines(result, paint))


def complaints(result: Result, paint: Paint) -> Iterator[str]:
    for app in result.apps:
        if app.error:
            for blocker in app.blockers:
                yield from lines.blocker_lines(blocker, paint)
            yield from lines.error_lines(app.error, paint, title(app) if len(result.apps) > 1 else "")
    if result.error and not any(app.error for app in result.apps):
        yield from lines.error_lines(result.error, paint)


def outcome(app: AppResult, command: str, dry_run: bool = False) -> str:
    """What became of an app, in a few words."""
    if app.status == "unchanged" and command in ("delete", "cleanup"):
        return "not there"
    done = {
        "deploy": "deployed",
        "delete": "deleted",
        "cleanup": "deleted",
        "rollback": "rolled back",
        "migrate": "migrated",
    }
    if app.status != "succeeded":
        return app.status.replace("_", " ")
    return "differs" if app.exit_code else "would be " * dry_run + done.get(command, app.status)


def readiness(app: AppResult) -> str:
    return f"{app.health.ready}/{app.health.total} ready" if app.health and app.health.total else ""


def seconds(app: AppResult) -> float:
    """Hooks run within other phases, and a rollback holds phases of its own."""
    return sum(took for phase, took in app.phases.items() if phase not in ("hooks", "rollback"))


def _manifests(app: AppResult, *, is_alone: bool) -> str:
    text = yaml_stream(app.objects or ())
    return text if is_alone else text.replace("---\n", f"---\n# {' '.join(title(app).split())}\n", 1)


def _revision(app: AppResult) -> str:
    return f"revision {app.revision}" if app.revision else ""


def _lines(result: Result, paint: Paint) -> Iterator[str]:
    apps, command, dry_run = result.apps, result.command, result.dry_run
    yield from (line for check in result.checks for line in lines.check_lines(check, paint))
    for app in (app for app in apps if app.checks):
        yield from [paint(title(app), "bold")] if len(apps) > 1 else ()
        yield from (line for check in app.checks for line in lines.check_lines(check, paint))
    if command == "list":
        yield from _listing([app for app in apps if app.history or app.error], paint)
    elif command in WRITES and not dry_run:
        yield from _summary(apps, command, paint)
    else:
        for app in apps:
            yield from _details(app, "plan" if dry_run else command, paint, is_alone=len(apps) == 1)
            if command in ("delete", "cleanup") and app.status == "succeeded" and not app.changes:
                yield "  its records would be deleted"
        if command == "inspect" and len(apps) > 1:
            yield from _fleet(apps, paint)
    if command == "cleanup" and not apps and not result.error:
        yield "nothing to clean up"


def _details(app: AppResult, command: str, paint: Paint, *, is_alone: bool) -> Iterator[str]:
    facts = ", ".join(filter(None, (app.engine, _revision(app))))
    heading = f"{paint(title(app), 'bold')} in {app.namespace} ({facts})"
    if command == "plan" and (app.changes or not (app.error or app.status == "skipped")):
        yield from lines.change_lines(app.changes, paint, diffs=True)
        yield f"{heading}: {tally(app.changes)}"
    elif command == "inspect" and app.health:
        yield f"{heading}: {readiness(app) or 'no objects'}" + (f", {len(app.drift)} drifted" if app.drift else "")
        yield from lines.tree_lines([each for each in app.resources if is_alone or each.status != "ready"], paint)
        yield from (line for drift in app.drift for line in lines.drift_lines(drift, paint))
        yield from (
            line
            for blocker in app.blockers
            if blocker.pod or blocker.events
            for line in lines.blocker_lines(blocker, paint)
        )
    elif command in ("history", "get") and not app.error:
        if not is_alone:
            yield f"--- # {title(app)}" if app.values is not None else heading
        if app.values is not None:
            yield yaml_text(app.values).removesuffix("\n")
        elif command == "get":
            yield paint((app.notes or "").rstrip())
        else:
            yield from _history(app, paint)


def _summary(apps: Sequence[AppResult], command: str, paint: Paint) -> Iterator[str]:
    for app in apps:
        if app.notes and len(apps) > 1:
            yield from (paint(f"Notes of {title(app)}:", "bold"), paint(app.notes.strip()), "")
    rows = [
        [
            f"{paint.mark(app.status)} {paint(title(app), 'bold')}",
            outcome(app, command),
            " ".join(filter(None, (app.engine, _revision(app)))),
            tally(app.changes, done=True) if app.status == "succeeded" and app.changes else "",
            _state_after(app, command),
            paint(f"{seconds(app):.1f}s", "dim") if app.status != "skipped" else "",
        ]
        for app in apps
    ]
    yield from table(rows)
    if len(apps) == 1 and apps[0].notes:
        yield from ("", paint(apps[0].notes.strip()))


def _state_after(app: AppResult, command: str) -> str:
    if command in ("delete", "cleanup"):
        return f"in {app.namespace}" if app.namespace else ""
    return "" if app.status == "rolled_back" else readiness(app)  # its health is that of the deploy that failed


def _fleet(apps: Sequence[AppResult], paint: Paint) -> list[str]:
    rows = [
        (
            app.name,
            app.cluster or "",
            app.namespace or "",
            app.error.code if app.error else readiness(app),
            str(len(app.drift)) if app.health else "",
        )
        for app in apps
    ]
    return ["", *_headed(("APP", "CLUSTER", "NAMESPACE", "READY", "DRIFTED"), rows, paint)]


def _history(app: AppResult, paint: Paint) -> list[str]:
    rows = [
        (
            str(each.revision),
            each.status,
            each.command,
            each.engine,
            each.started_at,
            each.actor,
            (each.message or each.description or each.source).split("\n")[0][:100],
        )
        for each in app.history
    ]
    return _headed(("REVISION", "STATUS", "COMMAND", "ENGINE", "STARTED", "BY", "NOTE"), rows, paint)


def _listing(apps: Sequence[AppResult], paint: Paint) -> list[str]:
    rows = [
        (app.name, app.cluster or "", app.namespace or "", app.engine or "", str(app.revision or "-"))
        + (
            (app.history[0].status, app.history[0].started_at, app.history[0].source)
            if app.history
            else ("unreadable", "", "")
        )
        for app in apps
    ]
    return _headed(("APP", "CLUSTER", "NAMESPACE", "ENGINE", "REVISION", "STATUS", "STARTED", "SOURCE"), rows, paint)


def _headed(head: Sequence[str], rows: Sequence[Sequence[str]], paint: Paint) -> list[str]:
    """A table without the columns that are empty."""
    used = [paint(name, "bold") if any(row[index] for row in rows) else "" for index, name in enumerate(head)]
    return table([used, *([*map(paint, row)] for row in rows)]) if rows else []
