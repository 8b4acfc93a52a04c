"""Which kinds a cluster serves, and under which paths."""

import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from kappwrap.cluster.client import ApiError, Client
from kappwrap.errors import Unreachable
from kappwrap.process.budget import now
from kappwrap.process.threads import parallel_map

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


class Kind(Struct, frozen=True):
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...] = ()
    has_status: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    def path(self, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        return f"{root}{scope}/{self.plural}" + (f"/{quote(name, safe=':')}" if name else "")


class Catalog(Struct, frozen=True):
    """The kinds served at one moment. Each kind's preferred version comes first."""

    kinds: dict[tuple[str, str], list[Kind]]
    unavailable: frozenset[str]  # group/version of each API that is registered but does not answer

    def find(self, group: str, kind: str, version: str | None = None) -> Kind | None:
        """The kind, or None if the cluster lacks it. A group that is down is an error, never an absence."""
        found = next((each for each in self.kinds.get((group, kind), ()) if version in (None, each.version)), None)
        down = sorted(name for name in self.unavailable if name.rpartition("/")[0] == group)
        if found is None and down:
            raise Unreachable(
                f"the API {down[0]}, which serves {kind}, is unavailable",
                hint="mend the service behind it (see `kubectl get apiservices`), then run this again",
            )
        return found


class Discovery:
    """One identity's catalog, read once and again on request."""

    def __init__(self) -> None:
        self._catalog: Catalog | None = None
        self._lock = threading.Lock()
        self.read_at = now()

    def catalog(self, client: Client, *, refresh: bool = False) -> Catalog:
        if self._catalog is not None and not refresh:
            return self._catalog
        while not self._lock.acquire(timeout=0.05):
            client.budget.check()
        try:
            if self._catalog is None or refresh:
                self._catalog, self.read_at = _read(client), now()
            return self._catalog
        finally:
            self._lock.release()


def _read(client: Client) -> Catalog:
    kinds: dict[tuple[str, str], list[Kind]] = {}
    unavailable = set()
    for index in parallel_map(lambda root: client.request("GET", root, accept=_AGGREGATED), ("/api", "/apis")):
        for api_version, served in _aggregated(index) if "items" in index else _one_by_one(client, index):
            if served is None:
                unavailable.add(api_version)
            for kind in served or ():
                kinds.setdefault((kind.group, kind.kind), []).append(kind)
    return Catalog(kinds, frozenset(unavailable))


def _aggregated(index: dict[str, Any]) -> Iterator[tuple[str, list[Kind] | None]]:
    for item in index["items"]:
        group = item["metadata"].get("name", "")
        for entry in item.get("versions", ()):
            version = entry["version"]
            served = [_kind(group, version, each) for each in entry.get("resources", ()) if each.get("responseKind")]
            yield f"{group}/{version}", None if entry.get("freshness") == "Stale" else served


def _kind(group: str, version: str, entry: dict[str, Any]) -> Kind:
    has_status = any(each["subresource"] == "status" for each in entry.get("subresources", ()))
    kind, namespaced = entry["responseKind"]["kind"], entry["scope"] == "Namespaced"
    return Kind(group, version, kind, entry["resource"], namespaced, tuple(entry["verbs"] or ()), has_status)


def _one_by_one(client: Client, index: dict[str, Any]) -> list[tuple[str, list[Kind] | None]]:
    """Servers before 1.30 have a document for each group and version."""

    def read(api_version: str) -> tuple[str, list[Kind] | None]:
        group, _, version = api_version.rpartition("/")
        try:
            listed = client.request("GET", f"/{'apis' if group else 'api'}/{api_version}", retry=False)["resources"]
        except ApiError as error:
            return api_version, [] if error.status == 404 else None
        return api_version, [
            Kind(group, version, each["kind"], each["name"], each["namespaced"], tuple(each["verbs"] or ()))
            for each in listed
            if "/" not in each["name"]
        ]

    grouped = [entry["groupVersion"] for group in index.get("groups", ()) for entry in group["versions"]]
    return parallel_map(read, [*index.get("versions", ()), *grouped])
