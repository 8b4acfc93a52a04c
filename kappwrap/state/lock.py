"""One run at a time for each app, by a Lease. Expiry is timed by each waiter, so no two clocks need agree."""

import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from kappwrap.cluster.api import LEASES, Api
from kappwrap.cluster.client import ApiError
from kappwrap.cluster.rights import Right, rights_on
from kappwrap.errors import KappwrapError, Locked, LockLost, Unauthenticated
from kappwrap.manifest.objects import Object, annotations_of, dig, put
from kappwrap.process.budget import Budget, Fence, now
from kappwrap.state.actor import Holder, is_provably_dead, timestamp

_HOLDER = "kappwrap.dev/holder"
_SECONDS = 30.0
_RENEWALS = 6  # in the length of one lease
_FENCE = 2 / 3  # of the lease: how long an engine lives without a renewal


def lock_rights(namespace: str, app: str) -> Iterator[Right]:
    return rights_on(LEASES, namespace, "get create update delete", f"kappwrap.{app}")


class Lock:
    def __init__(self, api: Api, namespace: str, app: str, command: str) -> None:
        self._api, self._namespace, self._app, self._command = api, namespace, app, command
        self._name = f"kappwrap.{app}"
        self._seconds = float(os.environ.get("KAPPWRAP_LEASE_SECONDS", _SECONDS))
        self._lease: Object | None = None
        self._renewing = Budget()
        self._released = threading.Event()
        self._asked = False
        self.fence = Fence(f"run-{os.urandom(8).hex()}", 0.0)

    def acquire(self, patience: float, say: Callable[[str], None]) -> None:
        """Queues for up to `patience` seconds, which do not count against the budget."""
        budget, give_up = self._api.budget, now() + patience
        seen, seen_at, told, is_renewed = None, 0.0, None, False
        lease: Object | None = None
        while True:
            run = dig(lease, "spec", "holderIdentity")
            if lease and lease["metadata"]["resourceVersion"] != seen:
                seen, seen_at, is_renewed = lease["metadata"]["resourceVersion"], now(), seen is not None
            expired = now() - seen_at > _length(lease)
            if run in (None, "", self.fence.name) or expired or is_provably_dead(_holder(lease), run):
                if self._take(lease):
                    threading.Thread(target=self._keep, daemon=True).start()
                    return
            elif now() >= give_up and (is_renewed or not _looks_abandoned(lease)):
                raise Locked(
                    f"{self._app} is locked by {_holder(lease)}",
                    hint=f"raise --lock-timeout; if the holder has died, its lock lapses within {self._seconds:g}s",
                )
            else:
                if told != run:
                    told = run
                    say(f"waiting for the lock, held by {_holder(lease)}")
                budget.postpone(pause := random.uniform(0.15, 0.35))
                budget.sleep(pause)
            asked = now()
            lease = self._api.get(LEASES, self._namespace, self._name)
            budget.postpone(min(now() - asked, 0.25))

    def release(self, budget: Budget) -> None:
        """Best effort: a lease that cannot be deleted expires."""
        self._released.set()
        self._renewing.stop(KappwrapError("the lock was released"))
        api, lease = self._api.within(budget), self._lease
        for _ in range(3 if self._asked else 0):
            with suppress(KappwrapError):
                lease = lease or api.get(LEASES, self._namespace, self._name)
                if lease and dig(lease, "spec", "holderIdentity") == self.fence.name:
                    version = {"resourceVersion": lease["metadata"]["resourceVersion"]}
                    api.delete(LEASES, self._namespace, self._name, version)
                return
            lease = None  # a renewal was under way

    def _take(self, old: Object | None) -> bool:
        holder = msgspec.json.encode(Holder.current(self._command)).decode()
        metadata = {"name": self._name, "annotations": {_HOLDER: holder}}
        spec = {"holderIdentity": self.fence.name, "leaseDurationSeconds": math.ceil(self._seconds)}
        lease = {"metadata": metadata, "spec": {**spec, "acquireTime": _micro_time()}}
        self._asked = True
        if old:
            lease = put(lease, ("metadata", "resourceVersion"), old["metadata"]["resourceVersion"])
            lease["metadata"]["uid"] = old["metadata"]["uid"]
        return self._write(self._api, lease, exists=old is not None)

    def _write(self, api: Api, lease: Object, *, exists: bool = True) -> bool:
        # The fence counts from before the request, and a waiter from after it, so the fence always falls first.
        started = now()
        method, path = (
            ("PUT", LEASES.path(self._namespace, self._name)) if exists else ("POST", LEASES.path(self._namespace))
        )
        try:
            self._lease = api.request(method, path, put(lease, ("spec", "renewTime"), _micro_time()))
        except ApiError as error:
            if error.status == 409 or (exists and error.status == 404):
                return False
            raise
        self.fence.move(started + self._seconds * _FENCE)
        return True

    def _keep(self) -> None:
        pause = interval = self._seconds / _RENEWALS
        while not self._released.wait(pause) and self._lease:
            api, pause = self._api.within(Budget(interval, fence=self.fence, parent=self._renewing)), interval / 10
            try:
                if self._write(api, self._lease):
                    pause = interval
                    continue
                # The conflict may be with a renewal of our own whose answer was lost.
                current = api.get(LEASES, self._namespace, self._name)
                if dig(current, "spec", "holderIdentity") != self.fence.name:
                    return self.fence.move(0.0)
                self._lease = current
            except Unauthenticated as error:
                return self._api.budget.stop(error)
            except LockLost:
                return None
            except KappwrapError:
                continue
        return None


def _length(lease: Object | None) -> float:
    return dig(lease, "spec", "leaseDurationSeconds") or _SECONDS


def _looks_abandoned(lease: Object | None) -> bool:
    """Runs that never wait a whole lease would be locked out for ever. This is a reason to wait, never to take it."""
    return str(dig(lease, "spec", "renewTime") or "") < timestamp(time.time() - _length(lease))


def _holder(lease: Object | None) -> Holder:
    try:
        return msgspec.json.decode(annotations_of(lease or {"metadata": {}}).get(_HOLDER, ""), type=Holder)
    except msgspec.DecodeError:
        return Holder()


def _micro_time() -> str:
    # Each renewal must differ from the last, or the server stores nothing and waiters see no sign of life.
    return timestamp().replace("Z", f".{time.time_ns() // 1000 % 10**6:06}Z")
