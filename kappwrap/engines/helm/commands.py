"""Running helm so that it does exactly what the plan says."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from kappwrap.engines.base import Engine, Work
from kappwrap.engines.helm.releases import LIMIT, MADE, Version, manifest_swapped, manifest_text, packed
from kappwrap.engines.output import failure
from kappwrap.errors import BadInput, KappwrapError
from kappwrap.health.rules import is_opted_out
from kappwrap.manifest.objects import (
    CRD,
    Object,
    defined_kinds,
    ref_of,
    with_metadata,
    without_metadata,
)
from kappwrap.manifest.writer import json_text
from kappwrap.planning.fields import owned, stranded
from kappwrap.planning.model import Plan
from kappwrap.planning.predict import is_contested
from kappwrap.process.programs import find_program
from kappwrap.sources.helm import UNTHROTTLED, complaint, helm_major, post_renderer
from kappwrap.sources.newlines import restored
from kappwrap.sources.template import FILENAME, HOOK, hook_events, read_render

_ANY_VERB = ("--qps", "--burst-limit")
_FOR_UPGRADE = ("--cleanup-on-fail", "--render-subchart-notes", "--wait-for-jobs")
OPTIONS = frozenset((*_ANY_VERB, *_FOR_UPGRADE))

_NO_TRIMMING = "--history-max=0"  # Helm would not spare the last good revision
_SOURCE = "kappwrap/manifests.yaml"
_ENVELOPE = 2000  # bytes of a record that are neither chart nor manifest


class Commands(Struct, frozen=True):
    engine: Engine
    versions: Sequence[Version]
    label: Mapping[str, str]

    def apply(self, work: Work, number: int, hooks_of: Callable[[int], list[Object] | None]) -> None:
        target = self.target_of(work.restores)
        if target:
            work = msgspec.structs.replace(work, hooks=hooks_of(target.number) or ())
            work.on_hooks([ref_of(hook) for hook in work.hooks if "rollback" in "".join(hook_events(hook))])
        self._define_kinds(work.plan)
        flags = [
            *self._hook_flags(work, "post-rollback" if target else "post-upgrade" if self.is_live else "post-install"),
        ]
        if self._major > 3:
            flags += ["--server-side=true", "--force-conflicts"]
        with ExitStack() as stack:
            # An upgrade starts from the deployed revision, a rollback from the newest.
            deployed = (each for each in self.versions if each.status == "deployed" and not target)
            base = next(deployed, self.versions[0] if self.is_live or target else None)
            planned = self._text(step.desired for step in work.plan.steps)
            if base and base != target and (target or not self._is_true(base, work.plan)):
                stack.enter_context(manifest_swapped(self.engine.api, base, self._text(self._as_found(work.plan))))
            if target:
                stack.enter_context(manifest_swapped(self.engine.api, target, planned))
                self._run("rollback", [str(target.number), _NO_TRIMMING, *flags])
            else:
                stack.enter_context(_announcing(work, lambda: hooks_of(number)))
                self._upgrade(work, planned, [*flags, f"--labels={MADE}={number}"])

    def uninstall(self, work: Work) -> None:
        # Helm deletes whatever its manifest lists, even what is now kept or another's.
        with manifest_swapped(self.engine.api, self.versions[0], self._text(self._as_found(work.plan))):
            self._run("uninstall", ["--keep-history", *(["--no-hooks"] if work.skip_hooks else [])])

    def test(self) -> KappwrapError | None:
        try:
            self._run("test", [])
        except KappwrapError as error:
            self.engine.api.budget.check()
            return error
        return None

    def target_of(self, fingerprint: str) -> Version | None:
        return next((each for each in self.versions if fingerprint.startswith(each.uid)), None)

    @property
    def is_live(self) -> bool:
        return bool(self.versions) and self.versions[0].status != "uninstalled"

    @property
    def _major(self) -> int:
        return helm_major(self.engine.api.budget)

    def _upgrade(self, work: Work, planned: str, flags: Sequence[str]) -> None:
        def edited(text: bytes) -> str:
            if not (work.chart and work.finish):
                return planned
            documents = restored(read_render(text), work.rendered)
            hooks = [each for each in documents if hook_events(each.object)]  # only Helm 4 shows them
            sources = {(each.object["kind"], ref_of(each.object).name): each.place for each in documents}
            objects = work.finish([each for each in documents if not hook_events(each.object)])
            untouched = manifest_text(self._document(each.object, each.place) for each in hooks)
            return self._text(objects, sources) + untouched

        # `upgrade --install` picks between the two by the record whose name sorts last, which is v9 rather than v10.
        verb, *own = ("upgrade", "--reset-values", _NO_TRIMMING) if self.is_live else ("install", "--replace")
        flags = [*own, "--skip-crds", "--hide-notes", "--disable-openapi-validation", *flags]
        if work.plan.taken:
            flags.append("--take-ownership")
        if work.description:
            flags.append(f"--description={work.description}")
        folder = self.engine.connection.folder
        with (
            tempfile.TemporaryDirectory(dir=folder) as empty,
            post_renderer(edited, folder, self.engine.api.budget) as (more, env),
        ):
            # Plain manifests enter through the post-renderer: they are never templated, and are stored only once.
            Path(empty, "Chart.yaml").write_text(
                json_text({"apiVersion": "v2", "name": self.engine.app, "version": "0.0.0"})
            )
            chart, stdin = (work.chart.arguments, work.chart.stdin) if work.chart else ([empty], b"")
            self._run(verb, [*chart, *flags, *more], env, stdin)

    def _hook_flags(self, work: Work, after: str) -> list[str]:
        if work.skip_hooks:
            return ["--no-hooks"]
        opted_out = any(is_opted_out(step.desired) for step in work.plan.steps)
        return (
            ["--wait"] if work.wait and not opted_out and any(after in hook_events(hook) for hook in work.hooks) else []
        )

    def _define_kinds(self, plan: Plan) -> None:
        """Helm fails on a custom resource whose CRD is in the same release, so those CRDs go first."""
        used = {step.ref.group_kind for step in plan.steps}
        first = [
            step.desired
            for step in plan.changed
            if step.ref.group_kind == CRD and defined_kinds([step.desired]).keys() & used
        ]
        engine = self.engine
        engine.kubectl.apply([*map(engine.style.mark, first)], "helm")

    def _is_true(self, base: Version, plan: Plan) -> bool:
        """Whether the base revision's manifest will lead Helm to the plan."""
        if base != self.versions[0] or base.status != "deployed" or plan.spared or plan.lost or plan.taken:
            return False
        misjudged = (
            step for step in plan.changed if step.live and ("." in step.ref.group or stranded(step.live, step.desired))
        )
        return self._major > 3 or not (any(misjudged) or any(map(is_contested, plan.steps)))

    def _as_found(self, plan: Plan) -> Iterator[Object]:
        """A base for Helm 3's merge, which removes what the base has and the new manifest lacks."""
        for step in plan.steps:
            if step.live and step.action != "replace":
                yield owned(step.live, step.managers) if step.change else step.desired
        # Whole, since a kill leaves this manifest in the record, where the next run may rely on it.
        yield from (owned(obj, self.engine.style.managers) for obj in plan.doomed.values())

    def _text(self, objects: Iterable[Object], sources: Mapping[tuple[str, str], str] | None = None) -> str:
        def document(obj: Object) -> tuple[str, str]:
            plain = without_metadata(obj, lambda key, _: key == HOOK)
            return self._document(
                with_metadata(plain, labels=self.label), (sources or {}).get((obj["kind"], ref_of(obj).name))
            )

        return manifest_text(map(document, objects))

    def _document(self, obj: Object, source: str | None) -> tuple[str, str]:
        if source and self._major > 3:
            obj = with_metadata(obj, annotations={FILENAME: source})
        return source or _SOURCE, json_text(obj)

    def _run(
        self, verb: str, arguments: Sequence[str], env: Mapping[str, str] | None = None, stdin: bytes = b""
    ) -> None:
        engine, budget = self.engine, self.engine.api.budget
        allowed = {"upgrade": OPTIONS, "install": OPTIONS - {"--cleanup-on-fail"}}.get(verb, _ANY_VERB)
        argv = [
            *(find_program("helm"), verb, engine.app, *arguments, *UNTHROTTLED),
            f"--namespace={engine.namespace}",
            f"--kube-context={engine.connection.context_name}",
            f"--timeout={min(budget.remaining(), 10**6) + 30:.0f}s",  # kappwrap's own deadline comes first
            *(option for option in engine.options if option.partition("=")[0] in allowed),
        ]
        ran = engine.console.run(argv, {**engine.connection.env, **(env or {})}, budget, stdin)
        if ran.exit_code:
            raise failure("helm", complaint(ran.stderr), ran.exit_code)


def check_size(work: Work) -> None:
    """Helm keeps the chart and the manifest in one Secret, and would find out only when it writes that."""
    texts = {str(step.ref): json_text(step.desired).encode() for step in work.plan.steps}
    if work.chart:  # its files are stored in base64, as JSON spells bytes
        texts |= {name: msgspec.json.encode(content) for name, content in work.chart.stored.items()}
        texts["values"] = work.chart.stdin
    if sum(map(len, texts.values())) < LIMIT // 2:
        return
    if (size := len(packed(b"".join(texts.values()))) + _ENVELOPE) > LIMIT:
        weights = sorted(((len(packed(text)), name) for name, text in texts.items()), reverse=True)
        largest = ", ".join(f"{name} ({weight // 1000} kB)" for weight, name in weights[:3])
        raise BadInput(
            f"Helm's record would take {size // 1000} kB of the {LIMIT // 1000} allowed; the largest are {largest}",
            hint="split the app, list spare files in .helmignore, or use --engine kapp or kubectl; nothing was changed",
        )


@contextmanager
def _announcing(work: Work, stored_hooks: Callable[[], list[Object] | None]) -> Iterator[None]:
    """A hook's name may be random, and is known only once Helm has stored the release."""
    over = threading.Event()

    def announce() -> None:
        with suppress(KappwrapError):
            while (hooks := stored_hooks()) is None and not over.wait(0.2):
                pass
            work.on_hooks([ref_of(hook) for hook in hooks or () if hook_events(hook) != ["test"]])

    if work.hooks:
        threading.Thread(target=announce, daemon=True).start()
    try:
        yield
    finally:
        over.set()
