"""A copy of some of the cluster, kept current by watches, or by polling where RBAC allows no watch."""

import threading
from collections.abc import Iterable

from msgspec import Struct

from kappwrap.cluster.api import Api
from kappwrap.cluster.client import ApiError
from kappwrap.cluster.discovery import Kind
from kappwrap.errors import Forbidden, KappwrapError, Unauthenticated
from kappwrap.manifest.objects import Object, Ref, ref_of, uid_of
from kappwrap.process.threads import parallel_map

_POLL = 1.0
_RECONNECT = 0.2


class Feed(Struct, frozen=True):
    kind: Kind
    namespace: str
    names: frozenset[str] | None = None  # None for all; then RBAC may hide it without failing the run
    fields: str | None = None
    metadata_only: bool = False
    labels: str | None = None

    def wants(self, obj: Object) -> bool:
        return self.names is None or obj["metadata"]["name"] in self.names


class Mirror:
    def __init__(self, api: Api) -> None:
        self._api = api.within(api.budget.child())
        self._lock = threading.Lock()
        self._feeds: dict[Feed, dict[Ref, Object]] = {}
        self._removed: dict[Ref, Object] = {}
        self.fresh: set[str] = set()  # the UIDs of events that arrived after the first reading
        self.hidden: set[str] = set()  # such as "pods in namespace shop"
        self.error: KappwrapError | None = None
        self.changed = threading.Event()

    def add(self, feeds: Iterable[Feed], *, follow: bool) -> None:
        """Reads each feed before it returns."""
        new = [feed for feed in set(feeds) if feed not in self._feeds]
        for feed, version in zip(new, parallel_map(self._read, new), strict=True):
            if follow and version is not None:
                threading.Thread(target=self._follow, args=(feed, version), daemon=True).start()

    def catch_up(self, feeds: Iterable[Feed]) -> None:
        """Watches lag. After this the mirror holds at least what was written before it."""
        parallel_map(lambda feed: self._read(feed, whole=False), feeds)

    def snapshot(self) -> tuple[dict[Ref, Object], dict[Ref, Object]]:
        """What exists, and the last state of the Jobs and pods that were deleted."""
        with self._lock:
            objects: dict[Ref, Object] = {}
            for held in self._feeds.values():
                objects |= {ref: obj for ref, obj in held.items() if ref not in objects or _is_newer(obj, objects[ref])}
            return objects, dict(self._removed)

    def close(self) -> None:
        self._api.budget.stop(KappwrapError("no longer needed"))

    def _read(self, feed: Feed, *, whole: bool = True) -> str | None:
        """Returns the version to watch from: "" if only polling works, and None if nothing does."""
        api, version = self._api, ""
        try:
            listing = api.list(
                feed.kind,
                feed.namespace,
                labels=feed.labels,
                fields=feed.fields,
                metadata_only=feed.metadata_only,
                keep=feed.wants,
            )
            items, version = listing.items, listing.resource_version
        except Forbidden:
            if feed.names is None:
                self.hidden.add(f"{feed.kind.plural} in namespace {feed.namespace}")
                return None
            items = [obj for name in feed.names if (obj := api.get(feed.kind, feed.namespace, name))]
        except ApiError as error:
            if error.status != 404:  # its definition was deleted, or is not yet served
                raise
            items = []
        listed = {ref_of(obj): obj for obj in items}
        with self._lock:
            held = self._feeds.setdefault(feed, {})
            gone = [obj for ref, obj in held.items() if whole and ref not in listed]
        for obj in gone:
            self._take(feed, "DELETED", obj)
        for obj in items:
            self._take(feed, "ADDED", obj)
        return version

    def _follow(self, feed: Feed, version: str | None) -> None:
        may_watch = True
        while version is not None and not self._api.budget.reason:
            try:
                if not (version and may_watch):
                    self._api.budget.sleep(_RECONNECT if may_watch and feed.names is None else _POLL)
                    version = self._read(feed)
                    continue
                watch = self._api.watch(
                    feed.kind,
                    feed.namespace,
                    version,
                    labels=feed.labels,
                    fields=feed.fields,
                    metadata_only=feed.metadata_only,
                )
                for change, obj in watch:
                    version = obj["metadata"]["resourceVersion"]
                    if change != "BOOKMARK" and feed.wants(obj):
                        self.fresh.update([uid_of(obj)] if obj["kind"] == "Event" else ())
                        self._take(feed, change, obj)
                self._api.budget.sleep(_RECONNECT)
            except (Forbidden, Unauthenticated) as error:
                if isinstance(error, Unauthenticated) or not may_watch:
                    self.error = error
                    return self.changed.set()
                may_watch = False
            except KappwrapError:  # an expired version or a passing fault: list again
                version = ""
        return None

    def _take(self, feed: Feed, change: str, obj: Object) -> None:
        obj["metadata"].pop("managedFields", None)
        ref = ref_of(obj)
        with self._lock:
            held = self._feeds[feed]
            if change != "DELETED":
                if ref not in held or _is_newer(obj, held[ref]):
                    held[ref] = obj
            elif uid_of(held.get(ref)) == uid_of(obj):
                del held[ref]
                if ref.kind in ("Job", "Pod"):
                    self._removed[ref] = obj
        self.changed.set()


def _is_newer(obj: Object, than: Object) -> bool:
    new, old = (each["metadata"].get("resourceVersion", "") for each in (obj, than))
    return not (new.isdigit() and old.isdigit()) or int(new) >= int(old)
