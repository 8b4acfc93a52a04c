"""One release on Helm: its marks, its record and its repair."""

from collections.abc import Collection, Iterator, Sequence

from kappwrap.cluster.api import SECRETS, Api
from kappwrap.cluster.rights import Right, rights_on
from kappwrap.engines.base import Engine, Record, Work, meta_of
from kappwrap.engines.helm import releases
from kappwrap.engines.helm.commands import OPTIONS, Commands, check_size
from kappwrap.engines.helm.releases import Release, Version
from kappwrap.engines.repeats import keyed_part, refuse_repeats, repeats
from kappwrap.errors import Locked
from kappwrap.manifest.normal import normalised
from kappwrap.manifest.objects import Object, Ref, annotations_of, dig, put, ref_of, with_metadata
from kappwrap.manifest.order import in_install_order
from kappwrap.manifest.placing import Placement, placed
from kappwrap.planning.fields import merged
from kappwrap.planning.model import Step, Style
from kappwrap.process.threads import parallel_map
from kappwrap.results import Check, InternalAppMeta
from kappwrap.sources.helm import helm_major
from kappwrap.sources.template import hook_events, read_render
from kappwrap.state.revision import Content

_NAME = "meta.helm.sh/release-name"
_NAMESPACE = "meta.helm.sh/release-namespace"
_MANAGED = {"app.kubernetes.io/managed-by": "Helm"}
_RELEASE = "kappwrap.dev/release"  # Helm has no label that selects one release's objects


class HelmEngine(Engine):
    name = "helm"
    runs_charts = True
    standing_verbs = "get patch"
    allowed_options = OPTIONS
    _versions: tuple[Version, ...] = ()

    @property
    def style(self) -> Style:
        return Style(("helm",), lambda: helm_major(self.api.budget) > 3, self.write_verb, self._marked)

    def owns(self, live: Object) -> bool:
        return (annotations_of(live).get(_NAMESPACE), annotations_of(live).get(_NAME)) == (self.namespace, self.app)

    @staticmethod
    def claim(live: Object) -> str | None:
        name = annotations_of(live).get(_NAME)
        return f"the Helm release {annotations_of(live).get(_NAMESPACE)}/{name}" if name else None

    @staticmethod
    def is_mark(key: str, value: str) -> bool:
        return key in (_NAME, _NAMESPACE, _RELEASE) or _MANAGED.get(key) == value

    def load(self) -> None:
        self._versions = tuple(releases.versions(self.api, self.namespace, self.app))
        self.record = self._versions[0].record() if self._versions else None

    @classmethod
    def records(cls, api: Api, namespace: str) -> Iterator[Record]:
        newest = {(each.namespace, each.release): each for each in reversed(releases.versions(api, namespace))}
        return (version.record() for version in newest.values())

    @classmethod
    def record_rights(cls, namespace: str, app: str, *, only_to_look: bool) -> Iterator[Right]:
        return rights_on(SECRETS, namespace, "list" if only_to_look else "get list create update delete")

    def inventory(self) -> set[Ref]:
        """The deployed revision's objects, and those of the failed ones after it, which Helm would forget."""
        deployed = next((index for index, each in enumerate(self._versions) if each.status == "deployed"), None)
        since = self._versions if deployed is None else self._versions[: deployed + 1]
        manifests = parallel_map(lambda version: releases.read(self.api, version).get("manifest", ""), since)
        return {ref_of(obj) for manifest in manifests for obj in self._objects(manifest)}

    def content(self) -> Content:
        release = self._current()
        hooks = release.get("hooks") or ()
        return Content(
            objects=in_install_order(self._objects(release.get("manifest", ""))),
            values=release.get("config") or {},
            notes=dig(release, "info", "notes") or "",
            hooks=[f"{hook['kind']} {hook['name']}" for hook in hooks],
            hook_secrets=[obj for hook in hooks if hook["kind"] == "Secret" for obj in self._objects(hook["manifest"])],
        )

    def meta(self, refs: Collection[Ref]) -> InternalAppMeta:
        return meta_of({_RELEASE: self.app} if any(each.is_ours for each in self._versions[:1]) else _MANAGED, refs)

    def next_number(self) -> int:
        return self._versions[0].number + 1 if self._versions else 1

    def repair(self, claimed: int | None, *, recover: bool) -> str | None:
        if not (self._versions and (stuck := self._versions[0]).is_unfinished):
            return None
        numbers = {"pending-rollback": stuck.number, "uninstalling": stuck.number + 1}
        is_ours = numbers[stuck.status] == claimed if stuck.status in numbers else stuck.is_ours
        if not (is_ours or recover):
            raise Locked(
                f"the Helm release {self.app} is {stuck.status}, and another tool may still be at work on it",
                hint="wait for it; if you are sure that it has died, add --recover",
            )
        # This touches no workload, and cures every unfinished state, which `helm rollback` does not.
        releases.edit(self.api, stuck, lambda release: put(release, ("info", "status"), "failed"))
        self.load()
        return f"revision {stuck.number} of the Helm release was left {stuck.status}; it is now marked failed"

    def trim(self, keep: Collection[int | None], limit: int) -> None:
        self._delete([each for each in self._versions[limit:] if each.number not in keep and each.status != "deployed"])

    def retire(self, *, keep_history: bool = False) -> None:
        if not keep_history:
            self._delete(list(self._versions))
            self.record = None

    def check(self, work: Work) -> None:
        if self.style.server_side():
            refuse_repeats(work.plan.steps)
        check_size(work)

    def apply(self, work: Work) -> None:
        self._commands.apply(work, self.next_number(), self._hooks_of)
        if not self.style.server_side():
            parallel_map(self._ungarble, work.plan.changed)
        self.load()

    def remove(self, work: Work) -> None:
        if self._versions and self._versions[0].status != "uninstalled":
            self._commands.uninstall(work)
            self.load()

    def hooks(self, event: str) -> list[Object]:
        return _run_on(event, self._hooks(self._versions[0]) if self._versions else [])

    def due_hooks(self, rendered: Sequence[Object], restores: str) -> list[Object]:
        if target := self._commands.target_of(restores):
            return _run_on("rollback", self._hooks(target))
        return _run_on("upgrade" if self._commands.is_live else "install", rendered)

    def test(self) -> list[tuple[Ref, Check]]:
        before = [hook.get("last_run") for hook in self._current().get("hooks") or ()]
        error = self._commands.test()
        checks = []
        for hook, earlier in zip(self._current().get("hooks") or (), before, strict=True):
            if "test" in hook["events"] and hook["kind"] in ("Pod", "Job"):
                phase = dig(hook, "last_run", "phase") if hook.get("last_run") != earlier else "Not run"
                ref = ref_of(self._objects(hook["manifest"])[0])
                checks.append((ref, Check(hook["name"], phase == "Succeeded", phase)))
        if error and all(check.ok or check.message == "Not run" for _, check in checks):
            raise error
        return checks

    @property
    def _commands(self) -> Commands:
        return Commands(self, self._versions, {_RELEASE: self.app})

    def _ungarble(self, step: Step) -> None:
        """Helm 3's patch loses or reorders the items of a list in which a key is repeated, before or after."""
        kind, path = self.api.kind_of(step.desired), keyed_part(step.desired)
        if not (kind and path and step.live and step.action == "change"):
            return

        def mended(live: Object) -> Object | None:
            wanted = dig(merged(live, step.desired, step.managers), *path)
            return None if wanted == dig(live, *path) else put(live, path, wanted)

        if any(repeats(obj, server_side=False) for obj in (step.live, step.desired)):
            for live in self.api.read([step.ref]).values():
                self.api.edit(kind, live, mended, verb=self.write_verb, manager="helm")

    def _marked(self, obj: Object) -> Object:
        return with_metadata(
            obj, labels={**_MANAGED, _RELEASE: self.app}, annotations={_NAME: self.app, _NAMESPACE: self.namespace}
        )

    def _current(self) -> Release:
        return releases.read(self.api, self._versions[0]) if self._versions else {}

    def _hooks_of(self, number: int) -> list[Object] | None:
        version = next(
            (each for each in releases.versions(self.api, self.namespace, self.app) if each.number == number), None
        )
        return self._hooks(version) if version else None

    def _hooks(self, version: Version) -> list[Object]:
        hooks = releases.read(self.api, version).get("hooks") or ()
        return [obj for hook in hooks for obj in self._objects(hook["manifest"])]

    def _objects(self, manifest: str) -> list[Object]:
        documents = [
            normalised(each) for each in read_render(manifest.encode()) if dig(each.object, "metadata", "name")
        ]
        return [each.object for each in placed(documents, Placement(self.namespace), self.api.is_namespaced)]

    def _delete(self, versions: list[Version]) -> None:
        for version in reversed(versions):
            self.api.delete(SECRETS, self.namespace, version.secret)
        self._versions = tuple(each for each in self._versions if each not in versions)


def _run_on(event: str, hooks: Sequence[Object]) -> list[Object]:
    return [hook for hook in hooks if any(event in each for each in hook_events(hook))]
