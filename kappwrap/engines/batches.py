"""Applying and deleting objects with kubectl. It is the kubectl engine's whole work, and what the others leave."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec import Struct

from kappwrap.cluster.api import Api
from kappwrap.cluster.client import ApiError
from kappwrap.cluster.connection import Connection
from kappwrap.engines.output import Console, failure
from kappwrap.errors import EngineFailed, KappwrapError
from kappwrap.health.gone import await_gone
from kappwrap.health.rules import Facts, judge
from kappwrap.manifest.objects import CRD, Object, Ref, dig, ref_of
from kappwrap.manifest.order import CUSTOM, rank
from kappwrap.manifest.writer import engine_text
from kappwrap.planning.guards import listed
from kappwrap.planning.model import Objects
from kappwrap.process.programs import find_program
from kappwrap.process.threads import parallel_map

_WORTH_A_PROCESS = 20  # objects; starting kubectl costs as much as applying about ten
_PROCESSES = 4


class Kubectl(Struct, frozen=True):
    connection: Connection
    api: Api
    console: Console

    def apply(self, objects: Sequence[Object], manager: str, options: Sequence[str] = ()) -> None:
        """`objects` are in install order. CRDs are established before anything else is sent."""
        # The plan has validated them, and the check that this skips would download the cluster's schemas.
        flags = [
            "apply",
            "--server-side",
            f"--field-manager={manager}",
            "--force-conflicts",
            "--validate=false",
            *options,
        ]
        definitions = [obj for obj in objects if ref_of(obj).group_kind == CRD]
        self._run(flags, definitions, manager)
        self._await_established([ref_of(obj) for obj in definitions])
        self._run(flags, [obj for obj in objects if ref_of(obj).group_kind != CRD], manager)

    def delete(self, objects: Objects, options: Sequence[str] = ()) -> None:
        """In reverse install order. It does not wait: kubectl would poll each object, five a second."""
        stubs = [
            {
                "apiVersion": objects[ref]["apiVersion"],
                "kind": ref.kind,
                "metadata": {"name": ref.name, "namespace": ref.namespace},
            }
            for ref in sorted(objects, key=rank, reverse=True)
        ]
        self._run(["delete", "--wait=false", "--ignore-not-found", *options], stubs, None)

    def finalize_first(self, doomed: Objects) -> None:
        """A custom resource's finalizer needs its controller, so it goes before the workloads do."""
        first = {ref: obj for ref, obj in doomed.items() if rank(ref) == CUSTOM and dig(obj, "metadata", "finalizers")}
        if first and any(ref.group == "apps" for ref in doomed):
            self.delete(first)
            await_gone(self.api, first)

    def _run(self, arguments: Sequence[str], objects: Sequence[Object], manager: str | None) -> None:
        argv = [find_program("kubectl"), *arguments, f"--context={self.connection.context_name}", "--filename=-"]

        def run(batch: Sequence[Object]) -> None:
            ran = self.console.run(argv, self.connection.env, self.api.budget, engine_text(batch).encode())
            if ran.exit_code:
                error = failure("kubectl", ran.stderr, ran.exit_code)
                raise (manager and type(error) is EngineFailed and self._blame(batch, manager, error)) or error

        for batches in _batches(objects):
            parallel_map(run, batches)

    def _blame(self, batch: Sequence[Object], manager: str, error: KappwrapError) -> KappwrapError | None:
        """kubectl's errors often name no object, so the server is asked about each."""

        def refusal(obj: Object) -> str | None:
            ref, kind = ref_of(obj), self.api.kind_of(obj)
            if kind is None:
                return f"{ref}: the cluster has no {ref.kind} in {obj['apiVersion']}"
            try:
                self.api.try_apply(kind, obj, {"fieldManager": manager}, retry=False)
            except ApiError as refused:
                return f"{ref}: {refused.message}"
            return None

        refused = [*filter(None, parallel_map(refusal, batch))]
        return EngineFailed(f"kubectl failed:{listed(refused)}", hint=error.hint) if refused else None

    def _await_established(self, refs: Sequence[Ref]) -> None:
        for ref in refs:
            while (live := self.api.read([ref]).get(ref)) and (verdict := judge(live, Facts())).status != "ready":
                if verdict.status == "failed":
                    raise EngineFailed(
                        f"{ref} was refused: {verdict.message}", hint="give it names that no other CRD has"
                    )
                self.api.budget.sleep(0.05)
        if refs:
            self.api.catalog(refresh=True)


def _batches(objects: Sequence[Object]) -> Iterator[list[Sequence[Object]]]:
    """Rounds of batches. Few objects make one batch; many are split within each wave of the install order."""
    if len(objects) < 2 * _WORTH_A_PROCESS:
        yield [objects] if objects else []
        return
    for _, group in itertools.groupby(objects, key=lambda obj: rank(ref_of(obj))[0]):
        wave = list(group)
        count = max(1, min(_PROCESSES, len(wave) // _WORTH_A_PROCESS))
        yield [wave[index::count] for index in range(count)]
