"""Many apps on many clusters, and the order among them."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kappwrap.errors import BadInput
from kappwrap.spec.app import App, Settings
from kappwrap.spec.decoding import nearest

Key = tuple[str | None, str]  # the cluster's name and the app's


class Cluster(Settings, frozen=True, kw_only=True):
    context: str | None = None
    kubeconfig_secret: str | None = None  # NAME or NAME:KEY, on the cluster that the run starts from
    namespace: str | None = None  # of that Secret; by default each app's own
    needs: Sequence[str] = ()
    values: Sequence[str | Mapping[str, Any]] = ()  # laid over the values of every chart


class Entry(Struct, frozen=True):
    """One app on one cluster."""

    app: App
    cluster_name: str | None = None
    cluster: Cluster = Cluster()
    needs: Sequence[str] = ()

    @property
    def key(self) -> Key:
        return self.cluster_name, self.app.name


class Stack(Struct, frozen=True):
    entries: Sequence[Entry]  # those that the run is for
    listed: Sequence[Entry] = ()  # all that the file has
    name: str | None = None
    folder: str = "."
    clusters: Mapping[str, Cluster] = {}  # those that the run is for
    defaults: App | None = None
    namespace: str | None = None  # from -n: one file may be deployed to several

    @classmethod
    def of(cls, app: App) -> "Stack":
        return cls([Entry(app)], [Entry(app)])

    def prerequisites(self) -> dict[Key, list[Key]]:
        """What each entry waits for. Order holds through an app or a cluster that was not picked."""
        apps = {entry.app.name: entry.needs for entry in self.listed}
        clusters = {entry.cluster_name or "": entry.cluster.needs for entry in self.listed}
        on: dict[str | None, list[Key]] = {}
        for entry in self.entries:
            on.setdefault(entry.cluster_name, []).append(entry.key)
        waits = {}
        for entry in self.entries:
            earlier = _reachable(entry.needs, apps)
            waits[entry.key] = [key for key in on[entry.cluster_name] if key[1] in earlier]
            waits[entry.key] += [key for name in _reachable(entry.cluster.needs, clusters) for key in on.get(name, ())]
        return waits

    def picking(self, apps: Sequence[str], clusters: Sequence[str], shard: str | None) -> "Stack":
        known_apps = {entry.app.name for entry in self.listed}
        for what, asked, known in (("app", apps, known_apps), ("cluster", clusters, set(self.clusters))):
            for name in asked:
                if name not in known:
                    hint = nearest(name, known) if known else "list clusters under `clusters` in kappwrap.yaml"
                    raise BadInput(f"the file has no {what} named {name}", hint=hint)
        chosen = set(clusters or self.clusters) & (_shard(self.clusters, shard) if shard else set(self.clusters))
        entries = [
            entry
            for entry in self.entries
            if (not apps or entry.app.name in apps) and (entry.cluster_name is None or entry.cluster_name in chosen)
        ]
        return replace(
            self, entries=entries, clusters={name: each for name, each in self.clusters.items() if name in chosen}
        )


def find_cycle(needs: Mapping[str, Sequence[str]]) -> list[str] | None:
    import graphlib

    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return None


def _reachable(start: Sequence[str], needs: Mapping[str, Sequence[str]]) -> list[str]:
    found = list(start)
    for name in found:
        found += [other for other in needs.get(name, ()) if other not in found]
    return found


def _shard(clusters: Mapping[str, Cluster], shard: str) -> set[str]:
    """A cluster's shard follows from its name alone, so adding or reordering clusters moves no other."""
    index, _, count = shard.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise BadInput(f"--shard {shard} is not I/N with I from 0 to N-1", hint="write it like --shard 0/4")
    if not clusters:
        raise BadInput("--shard splits clusters, and the file lists none", hint="add `clusters` to the file")
    place = {name: zlib.crc32(name.encode()) % int(count) for name in clusters}
    for name, cluster in clusters.items():
        for needed in cluster.needs:
            if place[needed] != place[name]:
                raise BadInput(
                    f"--shard {shard} would separate the cluster {name} from {needed}, which it needs",
                    hint="drop that `needs` and run each stage by itself with --cluster, or use one shard",
                )
    return {name for name in clusters if place[name] == int(index)}
