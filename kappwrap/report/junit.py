"""A result as JUnit XML: a case for each app and cluster."""

from xml.etree import ElementTree

from kappwrap.report.answer import seconds
from kappwrap.report.lines import where
from kappwrap.report.text import named, tally, visible
from kappwrap.results import AppResult, Failure, Result

_DIFFERS = Failure("differs", "there are changes, drift or objects that are not ready")


def junit(result: Result) -> str:
    alone = AppResult(name=result.command, error=result.error, exit_code=result.exit_code)
    apps = result.apps or (alone,)
    counts = {
        "name": f"kappwrap {result.command}",
        "tests": str(len(apps)),
        "failures": str(sum(bool(app.exit_code) for app in apps)),
        "errors": "0",
        "skipped": str(sum(app.status == "skipped" for app in apps)),
        "time": f"{sum(map(seconds, apps)):.3f}",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    for app in apps:
        place = visible(".".join(filter(None, (app.cluster, app.namespace))) or "kappwrap")
        case = ElementTree.SubElement(suite, "testcase", name=app.name, classname=place, time=f"{seconds(app):.3f}")
        if app.exit_code:
            error = app.error or _DIFFERS
            failure = ElementTree.SubElement(case, "failure", type=error.code, message=visible(error.message))
            failure.text = visible("\n".join(filter(None, (error.hint, *_causes(app)))))
        elif app.status == "skipped":
            ElementTree.SubElement(case, "skipped", message=visible("; ".join(app.warnings)))
        ElementTree.SubElement(case, "system-out").text = visible("\n".join((tally(app.changes), *app.warnings)))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _causes(app: AppResult) -> list[str]:
    blockers = [
        line
        for each in app.blockers
        for line in (f"{named(each)} {where(each)}: {each.reason}: {each.message}", *each.events, *each.logs)
    ]
    return [*blockers, *(f"{named(each)} is {each.reason}" for each in app.drift)]
