"""Reading `kappwrap.yaml`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from kappwrap.errors import BadInput
from kappwrap.manifest.parser import line_of
from kappwrap.manifest.reader import decode, read_value
from kappwrap.spec.app import App, SecretProvider, Settings
from kappwrap.spec.decoding import BadSetting, KeyPath, convert, nearest
from kappwrap.spec.files import read_file
from kappwrap.spec.relative import anchored
from kappwrap.spec.stack import Cluster, Entry, Stack, find_cycle
from kappwrap.spec.validate import app_from, check_label

VERSION = 1

Keys = Mapping[str, Any]
Layer = tuple[KeyPath | None, Keys]  # where in the file some keys stand; None for flags

_FOR_CHARTS = ("values", "set", "setString", "setFile", "repo", "chartVersion")
_SOURCES = ("files", "kustomize", "chart")
_ADDED_UP = ("values", "set", "setString", "setFile", "ignore", "readiness", "rawOptions", "transforms")
_IDENTITY = ("serviceAccount", "kubeconfigSecret")


class File(Settings, frozen=True, kw_only=True):
    version: int = VERSION
    name: str | None = None
    defaults: Keys = {}
    clusters: Mapping[str, Cluster] = {}
    secrets: Mapping[str, SecretProvider] = {}
    apps: Mapping[str, Keys | None] = {}


class _Links(Settings, frozen=True, kw_only=True):
    needs: Sequence[str] = ()
    clusters: Sequence[str] | Mapping[str, Keys | None] | None = None


def load_config(path: str, flags: Keys, picked: Sequence[str] = (), fallbacks: Keys | None = None) -> Stack:
    """The file's apps, with `flags` laid over their keys and `fallbacks` under them."""
    content = read_file(path)
    data = read_value(content, path, unique_keys=True)
    if not isinstance(data, dict):
        raise BadInput(f"{path}: it lists no apps", hint="start it with `version: 1` and `apps:`")
    try:
        return _stack(_without_blanks(data), os.path.dirname(path) or ".", flags, picked, fallbacks or {})
    except BadSetting as error:
        line = line_of(decode(content, path), error.path)
        raise BadInput(f"{path}:{line}: {error.message}", hint=error.hint) from None


def _stack(data: Keys, folder: str, flags: Keys, picked: Sequence[str], fallbacks: Keys) -> Stack:
    if str(data.get("version", VERSION)) != str(VERSION):
        raise BadSetting(("version",), f"this kappwrap reads version {VERSION}", hint="correct it, or upgrade kappwrap")
    file = convert({**data, "version": VERSION}, File)
    if "apps" not in data:
        raise BadSetting((), "it lists no apps", hint="add `apps:`; write `apps: {}` if there are to be none")
    if file.name is not None:
        check_label(("name",), file.name)
    for key in ("allowDataLoss", "needs"):
        if key in file.defaults:
            raise BadSetting(("defaults", key), "it is not accepted under defaults", hint="set it on each app")
    _check_clusters(file.clusters)

    shared: list[Layer] = [
        (None, fallbacks),
        ((), {"secrets": data.get("secrets", {})}),
        (("defaults",), file.defaults),
    ]
    general = {key: value for key, value in flags.items() if key not in (*_FOR_CHARTS, *_SOURCES)}
    for_charts = {key: value for key, value in flags.items() if key in _FOR_CHARTS}
    defaults = _app("defaults", [*shared, (None, general)], folder)
    entries = []
    for name, keys in file.apps.items():
        given = {**file.defaults, **_without_blanks(keys or {})}
        links = convert({key: given[key] for key in ("needs", "clusters") if key in given}, _Links, ("apps", name))
        _check_names(("apps", name, "needs"), links.needs, file.apps)
        _check_names(("apps", name, "clusters"), list(links.clusters or ()), file.clusters)
        layers: list[Layer] = [*shared, (("apps", name), keys or {})]
        # A source or a value on the command line is for the picked apps. With none picked, a value is for every chart.
        is_meant = name in picked if picked else len(file.apps) == 1
        last: Layer = (
            None,
            flags if is_meant else general | for_charts if "chart" in given and not picked else general,
        )
        if not file.clusters:
            entries.append(Entry(_app(name, [*layers, last], folder), needs=links.needs))
        for place in file.clusters if links.clusters is None else links.clusters:
            cluster = file.clusters[place]
            own = links.clusters[place] if isinstance(links.clusters, Mapping) else None
            there: list[Layer] = [
                (("clusters", place), {"values": cluster.values}),
                (("apps", name, "clusters", place), own or {}),
            ]
            entries.append(Entry(_app(name, [*layers, *there, last], folder), place, cluster, links.needs))
    _check_acyclic("apps", {entry.app.name: entry.needs for entry in entries})
    if not picked and len(file.apps) > 1:
        _check_all_used(flags, any(entry.app.chart for entry in entries))
    namespace = flags.get("namespace") or fallbacks.get("namespace")
    return Stack(entries, entries, file.name, folder, file.clusters, defaults, namespace)


def _app(name: str, layers: Sequence[Layer], folder: str) -> App:
    is_chart = any(keys.get("chart") for _, keys in layers)
    merged: dict[str, Any] = {}
    origin: dict[str | int, KeyPath | None] = {}
    for place, given in layers:
        keys = {key: value for key, value in _without_blanks(given).items() if key not in ("needs", "clusters")}
        if place is not None:
            if "name" in keys:
                raise BadSetting((*place, "name"), "unknown key", hint="an app's name is its key under `apps`")
            convert({**keys, "name": name}, App, place)
            keys = anchored(keys, folder)
        if keys.keys() & set(_IDENTITY):
            merged = {key: value for key, value in merged.items() if key not in _IDENTITY}
        for key, value in keys.items():
            for_all_apps = place is not None and place[:1] != ("apps",)
            if is_chart or key not in _FOR_CHARTS or not for_all_apps:
                merged[key] = [*merged.get(key, ()), *value] if key in _ADDED_UP else value
                origin[key] = place
    try:
        return app_from({**merged, "name": name})
    except BadSetting as error:
        place = origin.get(error.path[0], ("apps", name))
        if place is None:
            raise error.as_flag() from None
        raise error.under(*place) from None


def _without_blanks(keys: Keys) -> dict[str, Any]:
    """A key whose lines are all commented out counts as absent. A blank identity must not become the caller's."""
    blank = {key: "" for key in _IDENTITY if key in keys}
    return blank | {key: value for key, value in keys.items() if value is not None}


def _check_all_used(flags: Keys, has_charts: bool) -> None:
    for key in flags:
        if key in _SOURCES:
            raise BadSetting((key,), "the file has several apps", hint="say with -a whose source this is").as_flag()
        if key in _FOR_CHARTS and not has_charts:
            raise BadSetting((key,), "it applies only to a chart, and the file has none", hint="drop it").as_flag()


def _check_clusters(clusters: Mapping[str, Cluster]) -> None:
    for name, cluster in clusters.items():
        if bool(cluster.context) == bool(cluster.kubeconfig_secret):
            raise BadSetting(("clusters", name), "it needs one way in", hint="give `context` or `kubeconfigSecret`")
        if cluster.context and cluster.namespace:
            hint = "to move an app there, set `namespace` in its own entry for this cluster"
            raise BadSetting(("clusters", name, "namespace"), "it only says where a kubeconfigSecret is", hint=hint)
        _check_names(("clusters", name, "needs"), cluster.needs, clusters)
    _check_acyclic("clusters", {name: cluster.needs for name, cluster in clusters.items()})


def _check_names(path: KeyPath, names: Sequence[str], known: Mapping[str, object]) -> None:
    for name in names:
        if name not in known:
            raise BadSetting(path, f"the file has no {name}", hint=nearest(name, known) if known else "add it")


def _check_acyclic(section: str, needs: Mapping[str, Sequence[str]]) -> None:
    if cycle := find_cycle(needs):
        raise BadSetting((section, cycle[0], "needs"), f"a cycle: {' -> '.join(cycle)}", hint="drop one of these needs")
