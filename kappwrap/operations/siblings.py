"""The other apps of a stack, as far as an object that moves between two of them needs."""

from collections.abc import Iterable
from contextlib import suppress

from kappwrap.engines.registry import ENGINES
from kappwrap.errors import BadInput, Forbidden, ToolMissing
from kappwrap.manifest.masking import Masker
from kappwrap.manifest.objects import Object, Ref, ref_of
from kappwrap.operations.goal import offline_objects
from kappwrap.operations.job import Job
from kappwrap.spec.stack import Entry


def claim_for_run(job: Job, refs: Iterable[Ref]) -> None:
    """Two apps that plan at once would each find an object absent, and so pass the guard on adopting it."""
    for ref in sorted(refs) if len(job.run.stack.entries) > 1 else ():
        first = job.run.shared.setdefault(("claimed", job.entry.cluster_name, ref), job.app.name)
        if first != job.app.name:
            raise BadInput(f"{first} and {job.app.name} both declare {ref}", hint="keep it in one of them")


class Siblings:
    """Their sources are read only once an object is about to be pruned or taken."""

    def __init__(self, job: Job) -> None:
        self._job = job
        moves = job.run.command in ("deploy", "plan", "cleanup")
        here = (each for each in job.run.stack.listed if each.cluster_name == job.entry.cluster_name)
        self._entries = [each for each in here if moves and each != job.entry]

    def heir(self, ref: Ref) -> str | None:
        heirs = (each for each in self._entries if ref in (self._declared(each) or ()))
        return next((f"{self._home(each)}/{each.app.name}" for each in heirs), None)

    def has_handed_over(self, live: Object) -> bool:
        for entry in self._entries:
            for engine in (self._job.engine(kind, entry.app) for kind in ENGINES.values() if kind.claim(live)):
                engine.namespace = self._home(entry)
                with suppress(Forbidden):  # then it cannot be told whose it is, and it takes --adopt
                    engine.load()
                if engine.owns(live):
                    declared = self._declared(entry)
                    return declared is not None and ref_of(live) not in declared
        return False

    def _home(self, entry: Entry) -> str:
        return entry.app.namespace or self._job.run.site.caller(entry.cluster.context).namespace

    def _declared(self, entry: Entry) -> set[Ref] | None:
        job, known = self._job, self._job.run.shared
        if (key := ("declared", entry.key)) not in known:
            try:
                sources = job.load(entry.app, Masker(), needs_secrets=False)
                known[key] = set(offline_objects(job, sources, self._home(entry), job.api.is_namespaced))
            except (BadInput, ToolMissing):
                job.warn(
                    f"the sources of {entry.app.name} cannot be read, so no object passes between it and {job.app.name}"
                )
                known[key] = None
        found: set[Ref] | None = known[key]
        return found
