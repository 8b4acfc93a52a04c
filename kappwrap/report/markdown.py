"""A result for a pull request comment or a job summary."""

import html
import re
from collections.abc import Iterable, Iterator

from kappwrap.report.answer import outcome, readiness
from kappwrap.report.lines import fields_text, where
from kappwrap.report.text import MARKS, named, tally, title, visible
from kappwrap.results import AppResult, Change, Drift, Result

LIMIT = 60_000  # bytes; a GitHub comment holds 65,536 characters
_LONGEST_BLOCK = 6000
_CUT = "\n_Some details were left out to fit; the HTML and JSON reports have all._\n"


def markdown(result: Result) -> str:
    """Whole blocks, the most urgent first, for as long as they fit."""
    text, room, is_cut = [], LIMIT - len(_CUT), False
    for block in _blocks(result):
        if (size := len(block.encode())) <= room:
            text.append(block)
            room -= size
        else:
            is_cut = True
    return "".join(text) + _CUT * is_cut


def _blocks(result: Result) -> Iterator[str]:
    verdict = "❌ failed" if result.error else "⚠️ found differences" if result.exit_code else "✅ succeeded"
    yield f"### kappwrap {result.command}{' --dry-run' * result.dry_run} {verdict}\n"
    if result.error and not any(app.error for app in result.apps):
        yield _fenced([f"{result.error.code}: {result.error.message}", result.error.hint])
    apps = sorted(result.apps, key=lambda app: app.error is None)
    if apps:
        rows = (
            f"| {_code(title(app))} | {app.namespace or ''} | {app.engine or ''} | {app.revision or ''} "
            f"| {outcome(app, result.command, result.dry_run)} | {tally(app.changes)} | {readiness(app)} |\n"
            for app in apps[:200]
        )
        yield (
            "\n| app | namespace | engine | revision | outcome | plan | objects |\n"
            + "|---" * 7
            + "|\n"
            + "".join(rows)
        )
    if checks := [*result.checks, *(check for app in apps for check in app.checks)]:
        yield _fenced(f"{'ok  ' if check.ok else 'FAIL'} {check.name}: {check.message}" for check in checks)
    for section in (_problems, _changes, _diffs):
        for app in apps:
            yield from section(app)


def _problems(app: AppResult) -> Iterator[str]:
    if app.error:
        yield f"\n#### {_code(title(app))}: {app.error.code}\n" + _fenced([app.error.message, app.error.hint])
    for each in app.blockers:
        heading = f"\n**{_code(named(each))}** {_code(where(each))}".rstrip()
        yield f"{heading}\n" + _fenced([f"{each.reason}: {each.message}", *each.events, *each.logs])
    if app.warnings:
        yield f"\nWarnings of {_code(title(app))}:\n" + _fenced(app.warnings)


def _changes(app: AppResult) -> Iterator[str]:
    ordered = sorted(app.changes, key=lambda each: (not each.error_class, each.action in ("add", "change")))
    lines = [
        f"{'#' if each.hook else MARKS[each.action][0]} {named(each)} {each.hook or each.message}".rstrip()
        for each in ordered
    ]
    lines += [f"! {named(each)} is {each.reason} {fields_text(each.fields)}".rstrip() for each in app.drift]
    if lines:
        yield f"\n#### {_code(title(app))}: {tally(app.changes) if app.changes else 'drift'}\n" + _fenced(lines, "diff")


def _diffs(app: AppResult) -> Iterator[str]:
    ordered: list[Drift | Change] = [*app.drift, *sorted(app.changes, key=lambda each: each.action == "add")]
    for each in ordered:
        if each.diff:
            summary = html.escape(visible(named(each))).replace("\n", " ").replace("@", "&#64;")
            yield f"\n<details><summary><code>{summary}</code></summary>\n{_fenced([each.diff], 'diff')}\n</details>\n"


def _fenced(lines: Iterable[str], language: str = "text") -> str:
    body = visible("\n".join(filter(None, lines)))
    if len(body) > _LONGEST_BLOCK:
        kept = body[:_LONGEST_BLOCK].rsplit("\n", 1)[0]
        body = f"{kept}\n… {body.count(chr(10)) - kept.count(chr(10))} more lines"
    fence = _longer_than_any("```", body)
    return f"\n{fence}{language}\n{body}\n{fence}\n"


def _code(text: str) -> str:
    text = " ".join(visible(text).split()).replace("|", "¦")
    ticks = _longer_than_any("`", text)
    return text and (f"`{text}`" if ticks == "`" else f"{ticks} {text} {ticks}")


def _longer_than_any(shortest: str, text: str) -> str:
    return max([shortest, *(run + "`" for run in re.findall("`+", text))], key=len)
