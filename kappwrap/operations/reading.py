"""`history`, `get` and `list`: what the records say."""

from collections.abc import Iterator

from msgspec.structs import replace

from kappwrap.engines.base import Record
from kappwrap.engines.registry import ENGINES
from kappwrap.errors import BadInput, Forbidden
from kappwrap.manifest.masking import masked
from kappwrap.operations.estate import Estate
from kappwrap.operations.home import warn_if_no_home
from kappwrap.operations.job import Job
from kappwrap.operations.recording import engine_content
from kappwrap.operations.rollback import revision_numbered
from kappwrap.results import AppResult, Failure, RevisionSummary
from kappwrap.state.revision import Revision
from kappwrap.state.store import histories, revisions_in

Records = dict[tuple[str, str], Record]  # of one engine, by namespace and name


def history(job: Job) -> None:
    estate = Estate(job)
    if not estate.store.revisions:
        estate.require()
        job.warn(f"{estate.engine.name} deployed it by itself; its history here starts with kappwrap's first deploy")


def get(job: Job) -> None:
    estate, options = Estate(job), job.options
    estate.warn_if_changed_outside()
    is_overtaken = estate.is_changed_outside and estate.engine.record
    newest = None if is_overtaken else next(iter(estate.with_objects), None)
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
    namespace = "" if job.options.all_namespaces else job.namespace
    records = dict(_records(job, namespace))
    found = {key: _of_engine(name, record) for name, held in records.items() for key, record in held.items()}
    for (home, name), stored in histories(job.api, namespace).items():
        try:
            for newest in revisions_in(stored)[:1]:
                found[home, name] = _of_revision(home, name, newest, records.get(newest.engine))
        except BadInput as error:  # one damaged record must not hide the other apps
            found[home, name] = AppResult(name=name, namespace=home, status="failed", error=Failure.of(error))
    if namespace and not found:
        warn_if_no_home(job)
    wanted = job.options.statuses
    shown = (
        each for _, each in sorted(found.items()) if not wanted or (each.history and each.history[0].status in wanted)
    )
    job.instead = [replace(each, cluster=job.entry.cluster_name) for each in shown]


def _records(job: Job, namespace: str) -> Iterator[tuple[str, Records]]:
    for name, kind in ENGINES.items():
        try:
            yield name, {(record.namespace, record.name): record for record in kind.records(job.api, namespace)}
        except Forbidden as error:
            job.warn(f"apps that only {name} knows are hidden: {error.message}")


def _of_engine(engine: str, record: Record) -> AppResult:
    summary = RevisionSummary(record.number or 0, record.status, engine, source=f"deployed by {engine} itself")
    return AppResult(name=record.name, namespace=record.namespace, engine=engine, history=(summary,))


def _of_revision(home: str, name: str, newest: Revision, records: Records | None) -> AppResult:
    """`records` is None where RBAC hides them."""
    summary, record = newest.summary(), (records or {}).get((home, name))
    if newest.is_applied and records is not None and not (record and record.fingerprint in ("", newest.engine_record)):
        status = record.status if record else "deleted"
        summary = replace(summary, status=status, source=f"changed since by {newest.engine} itself")
    return AppResult(name=name, namespace=home, engine=newest.engine, revision=newest.number, history=(summary,))
