"""Writing to a pipe that may be slow or closed, without ever holding a run up."""

import os
import select
import threading
from collections import deque
from collections.abc import Callable

_BACKLOG = 16 * 2**20


class Outlet:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue: deque[bytes] = deque()
        self._size = 0
        self._change = threading.Condition()
        self.is_closed = False
        threading.Thread(target=self._pump, daemon=True).start()

    @property
    def is_behind(self) -> bool:
        return self._size > _BACKLOG

    def write(self, text: str, *, droppable: bool = False) -> None:
        """Progress may be dropped while the reader is far behind. Results never are."""
        with self._change:
            if text and not self.is_closed and not (droppable and self.is_behind):
                self._queue.append(text.encode(errors="replace"))
                self._size += len(self._queue[-1])
                self._change.notify_all()

    def flush(self, give_up: Callable[[], bool] = lambda: False) -> None:
        with self._change:
            while self._size and not give_up():
                self._change.wait(0.05)

    def _pump(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._queue)
                data = b"".join(self._queue)
                self._queue.clear()
            self._send(memoryview(data))
            with self._change:
                self._size -= len(data)
                self._change.notify_all()

    def _send(self, data: memoryview) -> None:
        while data and not self.is_closed:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:
                self.is_closed = True
