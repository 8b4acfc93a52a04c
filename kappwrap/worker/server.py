"""Serving requests: those for one app in order, and different apps side by side."""

import os
import select
import threading
from collections.abc import Iterator

from msgspec import Struct

from kappwrap.engines.factory import Factory, site_of
from kappwrap.errors import BadInput, Busy, Cancelled, KappwrapError, Superseded
from kappwrap.events import Event, Output, Resources
from kappwrap.manifest.reader import MAX_BYTES
from kappwrap.operations.execute import execute, internal
from kappwrap.operations.options import Options
from kappwrap.process.budget import TICK, Budget, CancelToken, cancel_with
from kappwrap.report.outlet import Outlet
from kappwrap.report.text import json_line
from kappwrap.results import Result
from kappwrap.spec.app import App
from kappwrap.spec.stack import Stack
from kappwrap.worker.requests import Id, Request, app_of, decode, request_from

MOST_WAITING = 1024


class Ticket(Struct, eq=False):
    request: Request
    app: App
    key: tuple[str, str, str | None]  # namespace, name, and the kubeconfig Secret, which may lead to any cluster
    size: int
    cancel: CancelToken
    is_running: bool = False


class Worker:
    def __init__(self, factory: Factory, options: Options, namespace: str | None, stop: CancelToken) -> None:
        self._factory, self._options, self._namespace, self._stop = factory, options, namespace, Budget(cancel=stop)
        self._out = Outlet(1)
        self._tickets: dict[Id, Ticket] = {}  # in order of arrival
        self._lock = threading.RLock()
        self._stops_passed_on = 0

    def serve(self) -> int:
        with self._factory:
            for line in self._lines():
                self._accept(line)
            while self._tickets:
                self._tick()
                threading.Event().wait(TICK)
        self._out.flush(lambda: self._stop.urgent)
        return self._stop.reason.exit_code if self._stop.reason else 0

    def _lines(self) -> Iterator[bytes]:
        """Reading pauses while the output is far behind, so a reader that stalls makes nothing grow."""
        pending, requests = bytearray(), os.dup(0)
        with open(os.devnull, "rb") as nothing:  # so that no path in a request can lead to the later requests
            os.dup2(nothing.fileno(), 0)
        while not self._stop.reason:
            self._tick()
            if not select.select([] if self._out.is_behind else [requests], [], [], TICK)[0]:
                continue
            *ends, rest = (chunk := os.read(requests, 1 << 16)).split(b"\n")
            for end in ends if chunk else [b""]:
                if line := bytes(pending + end).strip():
                    yield line
                pending.clear()
            if not chunk:
                return
            if len(pending) <= MAX_BYTES:
                pending += rest

    def _accept(self, line: bytes) -> None:
        data = {}
        try:
            if len(line) > MAX_BYTES:
                raise BadInput(f"the line is longer than {MAX_BYTES >> 20} MB", hint="split the app into several")
            request = request_from(data := decode(line))
            with self._lock:
                if request.op != "cancel":
                    self._enqueue(request, len(line))
                elif ticket := self._tickets.get(request.id):
                    cancel_with(ticket.cancel, Cancelled())
                self._dispatch()
        except KappwrapError as error:
            # A faulty cancel must not look like the result of the request that it names.
            known = data.get("id") if isinstance(data.get("id"), Id) and data.get("op") != "cancel" else None
            self._send(known, Event(Result.failed(str(data.get("op") or "worker"), error)))

    def _enqueue(self, request: Request, size: int) -> None:
        app = app_of(request, self._namespace)
        if request.id in self._tickets:
            raise BadInput(f"the request {request.id} has not ended yet", hint="give each request an id of its own")
        waiting = [ticket.size for ticket in self._tickets.values() if not ticket.is_running]
        if len(waiting) >= MOST_WAITING or sum(waiting) > MAX_BYTES:
            raise Busy(f"{len(waiting)} requests are waiting already", hint="send it again once some have ended")
        secret = app.kubeconfig_secret and app.kubeconfig_secret.removesuffix(":value")
        key = app.namespace or site_of(self._factory).caller().namespace, app.name, secret
        for ticket in self._tickets.values() if request.supersede else ():
            if ticket.key == key and not ticket.cancel.cancelled:
                cancel_with(ticket.cancel, Superseded(f"superseded by the request {request.id}"))
        self._tickets[request.id] = Ticket(request, app, key, size, CancelToken())

    def _tick(self) -> None:
        """Passes a signal on to every request, and a second one too."""
        with self._lock:
            reason = self._stop.reason
            if isinstance(reason, Cancelled) and self._stops_passed_on < 1 + self._stop.urgent:
                self._stops_passed_on += 1
                for ticket in self._tickets.values():
                    cancel_with(ticket.cancel, reason)
            self._dispatch()

    def _dispatch(self) -> None:
        running = [ticket.key for ticket in self._tickets.values() if ticket.is_running]
        taken, free = set(running), self._options.parallel - len(running)
        for ticket in [ticket for ticket in self._tickets.values() if not ticket.is_running]:
            may_start = free > 0 and ticket.key not in taken and not self._out.is_behind
            taken.add(ticket.key)
            if ticket.cancel.cancelled:  # it ends at once, without reaching the cluster
                self._finish(ticket, self._execute(ticket))
            elif may_start:
                ticket.is_running, free = True, free - 1
                threading.Thread(target=self._run, args=(ticket,), daemon=True).start()

    def _run(self, ticket: Ticket) -> None:
        result = self._execute(ticket)
        with self._lock:
            self._finish(ticket, result)
            self._dispatch()

    def _execute(self, ticket: Ticket) -> Result:
        request = ticket.request

        def pass_on(event: Event) -> None:
            if not isinstance(event.payload, Result):
                self._send(request.id, event)

        try:
            return execute(
                request.op, Stack.of(ticket.app), request.options(self._options), self._factory, pass_on, ticket.cancel
            )
        except Exception as error:
            return Result.failed(request.op, internal(error))

    def _finish(self, ticket: Ticket, result: Result) -> None:
        del self._tickets[ticket.request.id]
        self._send(ticket.request.id, Event(result, ticket.app.name, ticket.key[0]))

    def _send(self, request_id: Id | None, event: Event) -> None:
        self._out.write(
            json_line({"id": request_id, **event.to_dict()}), droppable=isinstance(event.payload, Output | Resources)
        )
