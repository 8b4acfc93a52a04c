"""`history`, `get` and `list`: what the records say."""

from collections.abc import Iterator

from msgspec.structs import replace

from kappwrap.engines.registry import ENGINES
from kappwrap.errors import BadInput, Forbidden
from kappwrap.manifest.masking import masked
from kappwrap.operations.estate import Estate
from kappwrap.operations.job import Job
from kappwrap.operations.recording import engine_content
from kappwrap.operations.rollback import revision_numbered
from kappwrap.results import AppResult, Failure, RevisionSummary
from kappwrap.state.store import histories, revisions_in


def history(job: Job) -> None:
    estate = Estate(job)
    if not estate.store.revisions:
        estate.require()
        job.warn(f"{estate.engine.name} deployed it by itself; its history here starts with kappwrap's first deploy")


def get(job: Job) -> None:
    estate, options = Estate(job), job.options
    newest = next(iter(estate.with_objects), None)
    revision = newest if options.revision is None else revision_numbered(job, estate, options.revision)
    if revision is None:
        estate.require()
    content = estate.content(revision) if revision else engine_content(job, estate)
    job.note(revision=revision and revision.number)
    plain, masker = options.show_secrets, job.masker
    if options.what == "manifest":
        job.note(objects=tuple(obj if plain else masked(obj, masker) for obj in content.objects))
    elif options.what == "values":
        job.note(values=content.values if plain else masker.value(content.values))
    else:
        job.note(notes=content.notes if plain else masker.text(content.notes))


def list_apps(job: Job) -> None:
    found = {(each.namespace, each.name): each for each in reversed(list(_found(job)))}
    wanted = job.options.statuses
    shown = (
        each for _, each in sorted(found.items()) if not wanted or (each.history and each.history[0].status in wanted)
    )
    job.instead = [replace(each, cluster=job.entry.cluster_name) for each in shown]


def _found(job: Job) -> Iterator[AppResult]:
    """Those with revisions come first, and so win over an engine's record of the same name."""
    namespace = "" if job.options.all_namespaces else job.namespace
    for (home, name), records in histories(job.api, namespace).items():
        try:
            for newest in revisions_in(records)[:1]:
                yield AppResult(
                    name=name, namespace=home, engine=newest.engine, revision=newest.number, history=(newest.summary(),)
                )
        except BadInput as error:  # one damaged record must not hide the other apps
            yield AppResult(name=name, namespace=home, status="failed", error=Failure.of(error))
    for kind in ENGINES.values():
        try:
            for record in kind.records(job.api, namespace):
                summary = RevisionSummary(
                    record.number or 0, record.status, kind.name, source=f"deployed by {kind.name} itself"
                )
                yield AppResult(name=record.name, namespace=record.namespace, engine=kind.name, history=(summary,))
        except Forbidden as error:
            job.warn(f"apps that only {kind.name} knows are hidden: {error.message}")
