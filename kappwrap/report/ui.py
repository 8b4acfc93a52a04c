"""`--ui`: the page, served read-only on loopback while the run lasts."""

import hmac
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from kappwrap.report.page import page
from kappwrap.report.progress import Progress

_LINGER = 3.0  # seconds that an ended run waits for an open page to fetch the verdict


class Ui:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._path = progress, f"/{secrets.token_urlsafe(24)}"
        self._rendering = threading.Lock()
        self._body, self._good_until, self._is_final = b"", 0.0, False
        self._last_visit = float("-inf")
        ui = self

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                ui._serve(self)

            def log_message(self, *_: Any) -> None:
                pass

        self._server = _QuietServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{self._path}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        if time.monotonic() - self._last_visit < _LINGER:
            end = time.monotonic() + _LINGER
            while not self._is_final and time.monotonic() < end:
                time.sleep(0.05)
            time.sleep(0.6)  # for other viewers' next fetch
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request: BaseHTTPRequestHandler) -> None:
        # A web page could point a name of its own at 127.0.0.1; its requests would carry that name.
        hosts = [f"{name}:{self._server.server_port}" for name in ("127.0.0.1", "localhost")]
        if request.headers.get("Host") not in hosts:
            return request.send_error(403)
        if not hmac.compare_digest(request.path.encode(), self._path.encode()):
            return request.send_error(404)
        body = self._current()
        request.send_response(200)
        request.send_header("Content-Type", "text/html; charset=utf-8")
        request.send_header("Content-Length", str(len(body)))
        request.send_header("Cache-Control", "no-store")
        request.send_header("X-Frame-Options", "DENY")
        request.end_headers()
        request.wfile.write(body)
        return None

    def _current(self) -> bytes:
        """However many look, rendering takes at most a tenth of the run's time."""
        with self._rendering:
            started = self._last_visit = time.monotonic()
            has_ended = self._progress.result is not None
            if not self._is_final and (has_ended or started >= self._good_until):
                self._body = page(self._progress, is_live=True).encode(errors="replace")
                self._good_until, self._is_final = started + 10 * (time.monotonic() - started), has_ended
            return self._body


class _QuietServer(ThreadingHTTPServer):
    def handle_error(self, *_: Any) -> None:
        """A viewer that goes away in mid-answer is no news."""
