"""The parts of a result, as lines of text."""

from collections.abc import Iterator, Sequence

from kappwrap.report.text import Paint, named, tally
from kappwrap.results import Blocker, Change, Check, Drift, Failure, Field, Resource

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MOST_FIELDS = 5


def diff_lines(diff: str, paint: Paint) -> Iterator[str]:
    for line in diff.split("\n") if diff else ():
        yield "    " + paint(line, _DIFF_STYLES.get(line[:1], "dim"))


def change_lines(changes: Sequence[Change], paint: Paint, *, diffs: bool, most: int | None = None) -> Iterator[str]:
    """With `most`, what is rejected or lost comes first, so that it is not what gets cut."""
    regular = [change for change in changes if not change.hook]
    if most is not None and len(regular) > most:
        order = ("destroy", "replace", "change", "add")
        regular.sort(key=lambda change: (not change.error_class, order.index(change.action)))
    for change in regular[:most]:
        said = f"rejected ({change.error_class}): {change.message}" if change.error_class else change.message
        note = paint(said, "red" if change.error_class else "dim")
        yield f"  {paint.mark(change.action)} {paint(named(change))}  {note}".rstrip()
        taken = [field for field in change.fields if field.manager]
        yield from (paint(f"    takes {each.path} back from {each.manager}", "yellow") for each in taken[:_MOST_FIELDS])
        yield from diff_lines(change.diff if diffs else "", paint)
    if most is not None and len(regular) > most:
        yield paint(f"  … and {len(regular) - most} more ({tally(regular[most:])})", "dim")
    for hook in (change for change in changes if change.hook):
        yield paint(f"  hook {hook.hook}: {named(hook)}", "dim")


def tree_lines(resources: Sequence[Resource], paint: Paint, indent: str | None = None) -> Iterator[str]:
    for index, each in enumerate(resources):
        is_last = index == len(resources) - 1
        branch = "  " if indent is None else indent + ("└─ " if is_last else "├─ ")
        name = named(each) if indent is None else f"{each.kind} {each.name}"
        yield f"{paint(branch, 'dim')}{paint.mark(each.status)} {paint(name)}  {paint(each.message, 'dim')}".rstrip()
        yield from tree_lines(each.children, paint, "  " if indent is None else indent + ("   " if is_last else "│  "))


def where(blocker: Blocker) -> str:
    alike = f"and {blocker.count - 1} more like it" if blocker.count > 1 else None
    pod = " ".join(filter(None, (f"pod {blocker.pod}", alike))) if blocker.pod else None
    return ", ".join(filter(None, (pod, blocker.container and f"container {blocker.container}")))


def blocker_lines(blocker: Blocker, paint: Paint) -> Iterator[str]:
    yield f"  {paint.mark('failed')} {paint(named(blocker), 'bold')}  {paint(where(blocker), 'dim')}".rstrip()
    yield f"    {paint(blocker.reason, 'red')}: {paint(blocker.message)}"
    yield from (paint(f"    event {event}", "dim") for event in blocker.events if blocker.message not in event)
    yield from log_lines(blocker.logs, paint)


def log_lines(logs: Sequence[str], paint: Paint) -> Iterator[str]:
    return (f"    {paint('│', 'dim')} {paint(line)}" for line in logs)


def fields_text(fields: Sequence[Field]) -> str:
    said = [f"{each.path} by {each.manager}" if each.manager else each.path for each in fields[:_MOST_FIELDS]]
    return ", ".join([*said, *(["…"] if len(fields) > _MOST_FIELDS else [])])


def drift_lines(drift: Drift, paint: Paint) -> Iterator[str]:
    yield f"  {paint(drift.reason, 'yellow')} {paint(named(drift))}  {paint(fields_text(drift.fields), 'dim')}".rstrip()
    yield from diff_lines(drift.diff, paint)


def check_lines(check: Check, paint: Paint) -> Iterator[str]:
    yield f"{paint.mark('ready' if check.ok else 'failed')} {paint(check.name, 'bold')}  {paint(check.message)}"
    if check.hint and not check.ok:
        yield paint(f"    {check.hint}", "dim")
    yield from log_lines(check.logs, paint)


def error_lines(error: Failure, paint: Paint, subject: str = "") -> Iterator[str]:
    yield f"{paint('error:', 'red')} {paint(f'{subject}: {error.message}' if subject else error.message)}"
    if error.hint:
        yield f"{paint('hint:', 'cyan')} {paint(error.hint)}"
