"""Objects on a cluster, as one identity sees them within one budget."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from kappwrap.cluster.client import ApiError, Client, Query
from kappwrap.cluster.discovery import Catalog, Discovery, Kind
from kappwrap.cluster.transport import Transport
from kappwrap.errors import Forbidden
from kappwrap.manifest.objects import Object, Ref, dig
from kappwrap.manifest.writer import json_text
from kappwrap.process.budget import Budget, now
from kappwrap.process.threads import parallel_map

CONFIG_MAPS = Kind("", "v1", "ConfigMap", "configmaps", True)
EVENTS = Kind("", "v1", "Event", "events", True)
JOBS = Kind("batch", "v1", "Job", "jobs", True)
LEASES = Kind("coordination.k8s.io", "v1", "Lease", "leases", True)
PODS = Kind("", "v1", "Pod", "pods", True)
REPLICA_SETS = Kind("apps", "v1", "ReplicaSet", "replicasets", True)
NAMESPACES = Kind("", "v1", "Namespace", "namespaces", False)
SECRETS = Kind("", "v1", "Secret", "secrets", True)
SERVICE_ACCOUNTS = Kind("", "v1", "ServiceAccount", "serviceaccounts", True)

BOOKKEEPER = "kappwrap-bookkeeping"  # the field manager of what kappwrap writes without an engine
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_APPLY = "application/apply-patch+yaml"
_CATALOG_LIFE = 60.0
_PAGE = 500
_FEW = 3  # up to this many objects of a kind are cheaper to get than to pick from a list of everyone's


class Listing(Struct, frozen=True):
    items: list[Object]
    resource_version: str


class Api(Client):
    def __init__(self, transport: Transport, server: str, budget: Budget, discovery: Discovery) -> None:
        super().__init__(transport, server, budget)
        self._discovery = discovery

    def within(self, budget: Budget) -> "Api":
        return Api(self.transport, self.server, budget, self._discovery)

    def catalog(self, *, refresh: bool = False) -> Catalog:
        return self._discovery.catalog(self, refresh=refresh)

    def recent_catalog(self) -> Catalog:
        """For the start of a run, on a connection that may have been open for days."""
        return self.catalog(refresh=now() - self._discovery.read_at > _CATALOG_LIFE)

    def whoami(self) -> str:
        review = self.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        return str(dig(review, "status", "userInfo", "username"))

    def kind_of(self, obj: Object) -> Kind | None:
        group, _, version = obj["apiVersion"].rpartition("/")
        return self.catalog().find(group, obj["kind"], version)

    def is_namespaced(self, ref: Ref) -> bool | None:
        kind = self.catalog().find(ref.group, ref.kind) or self.catalog(refresh=True).find(ref.group, ref.kind)
        return kind.namespaced if kind else None

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        """The object, or None if it is absent. Forbidden is raised, never taken for absent."""
        found: Object | None = self._unless_absent("GET", kind.path(namespace, name))
        return found

    def store(self, kind: Kind, obj: Object) -> Object:
        """Create or overwrite one of kappwrap's own records. Sending it twice, as a retry may, does no harm."""
        namespace, name = obj["metadata"]["namespace"], obj["metadata"]["name"]
        try:
            stored: Object = self.request("POST", kind.path(namespace), obj)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            stored = self.request("PUT", kind.path(namespace, name), obj)
        return stored

    def create_namespace(self, name: str) -> None:
        try:
            self.request("POST", NAMESPACES.path(), {"metadata": {"name": name}}, query={"fieldManager": BOOKKEEPER})
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise

    def delete(self, kind: Kind, namespace: str, name: str, preconditions: Mapping[str, str] | None = None) -> None:
        """Delete one of kappwrap's or an engine's own records. An absent one is a success."""
        self._unless_absent("DELETE", kind.path(namespace, name), {"preconditions": preconditions})

    def edit(
        self,
        kind: Kind,
        obj: Object,
        change: Callable[[Object], Object | None],
        *,
        verb: str = "update",
        manager: str = BOOKKEEPER,
    ) -> None:
        """Store `change(obj)` unless it is None, starting over from the live object after a conflict."""
        namespace, name = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
        current: Object | None = obj
        while current is not None and (edited := change(current)) is not None:
            try:
                self.overwrite(kind, current, edited, verb=verb, query={"fieldManager": manager})
                return
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                current = self.get(kind, namespace, name)

    def overwrite(self, kind: Kind, live: Object, wanted: Object, *, verb: str, query: Query) -> Object:
        """Turn `live` into `wanted` with the verb that the account has, `update` or `patch`."""
        path = kind.path(live["metadata"].get("namespace", ""), live["metadata"]["name"])
        if verb == "update":
            return dict(self.request("PUT", path, wanted, query=query))
        steps: list[Any] = [{"op": "remove", "path": f"/{key}"} for key in live if key not in wanted]
        steps += [{"op": "add", "path": f"/{key}", "value": value} for key, value in wanted.items()]
        return dict(self.request("PATCH", path, steps, query=query, content_type="application/json-patch+json"))

    def try_apply(self, kind: Kind, obj: Object, query: Query, *, retry: bool = True) -> Object:
        """What a forced server-side apply would store. Nothing is written."""
        path = kind.path(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])
        body, query = json_text(obj).encode(), {**query, "dryRun": "All", "force": "true"}
        return dict(self.request("PATCH", path, body, query=query, content_type=_APPLY, retry=retry))

    def list(
        self,
        kind: Kind,
        namespace: str = "",
        *,
        labels: str | None = None,
        fields: str | None = None,
        metadata_only: bool = False,
        keep: Callable[[Object], bool] = lambda _: True,
    ) -> Listing:
        """Every page of a list; "" is all namespaces. `keep` drops others' objects before they pile up."""
        items: list[Object] = []
        query: dict[str, Any] = {"labelSelector": labels, "fieldSelector": fields, "limit": _PAGE}
        accept = _METADATA_LIST if metadata_only else "application/json"
        while True:
            page = self.request("GET", kind.path(namespace), query=query, accept=accept)
            items += (_typed(item, kind) for item in page["items"] or () if keep(item))
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return Listing(items, page["metadata"].get("resourceVersion", ""))

    def watch(
        self,
        kind: Kind,
        namespace: str,
        since: str,
        *,
        labels: str | None = None,
        fields: str | None = None,
        metadata_only: bool = False,
    ) -> Iterator[tuple[str, Object]]:
        """One watch: (ADDED, MODIFIED, DELETED or BOOKMARK, object) until the connection ends.

        An expired `since` raises ApiError with status 410.
        """
        query = {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        for line in self.lines(kind.path(namespace), query, _METADATA if metadata_only else "application/json"):
            event = msgspec.json.decode(line)
            if event["type"] == "ERROR":
                raise ApiError(event["object"].get("code", 500), event["object"])
            yield event["type"], _typed(event["object"], kind)

    def read(
        self, refs: Iterable[Ref], versions: Mapping[Ref, str] | None = None, *, metadata_only: bool = False
    ) -> dict[Ref, Object]:
        """Those of `refs` that exist, with one list per kind and namespace, or single GETs where only those work."""
        catalog = self.catalog()
        groups: dict[tuple[Kind, str], dict[str, Ref]] = defaultdict(dict)
        for ref in refs:
            wanted = catalog.find(ref.group, ref.kind, (versions or {}).get(ref))
            if kind := wanted or catalog.find(ref.group, ref.kind):
                groups[kind, ref.namespace][ref.name] = ref

        def read_group(key: tuple[Kind, str]) -> dict[Ref, Object]:
            names = groups[key]
            return {names[obj["metadata"]["name"]]: obj for obj in self._named(*key, names, metadata_only)}

        return {ref: obj for found in parallel_map(read_group, groups) for ref, obj in found.items()}

    def _named(self, kind: Kind, namespace: str, names: Mapping[str, Ref], metadata_only: bool) -> Iterable[Object]:
        if len(names) > _FEW:
            try:
                return self.list(
                    kind, namespace, metadata_only=metadata_only, keep=lambda obj: obj["metadata"]["name"] in names
                ).items
            except Forbidden:
                pass  # the account may have rights on just these names
            except ApiError as error:
                if error.status != 404:  # the kind went away after discovery
                    raise
        return [obj for obj in parallel_map(lambda name: self.get(kind, namespace, name), names) if obj]

    def _unless_absent(self, method: str, path: str, body: Any = None) -> Any:
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def _typed(item: Object, kind: Kind) -> Object:
    # Items of a list, and metadata-only answers, do not say what they are.
    item["apiVersion"], item["kind"] = kind.api_version, kind.kind
    return item
