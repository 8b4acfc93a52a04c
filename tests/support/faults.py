"""A server on loopback in front of the sandbox's API server, which answers some requests with a fault."""

import http.client
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

DROP = 0  # as a fault: close the connection without an answer


@contextmanager
def faulty(cluster, folder, fault, rewrite=lambda request, body: body):
    """Yields a kubeconfig. `fault(request)` gives an HTTP status, DROP, or None to pass the request on."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status = fault(self)
            if status is None:
                with suppress(OSError, http.client.HTTPException):
                    self.forward(body)
            elif status != DROP:
                self.start(status, {"Content-Type": "application/json", "Retry-After": "0"})
                self.wfile.write(json.dumps({"kind": "Status", "code": status, "message": "injected"}).encode())

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def forward(self, body):
            tls = ssl.create_default_context(cafile=cluster.ca)
            upstream = http.client.HTTPSConnection(
                urlsplit(cluster.server).netloc, context=tls, timeout=getattr(self, "lifetime", 60)
            )
            headers = {
                key: self.headers[key] for key in ("Accept", "Content-Type", "User-Agent") if key in self.headers
            }
            upstream.request(
                self.command, self.path, body, headers | {"Authorization": f"Bearer {cluster.token('caller')}"}
            )
            answer = upstream.getresponse()
            self.start(answer.status, {"Content-Type": answer.getheader("Content-Type", "")})
            if "watch=true" not in self.path:
                self.wfile.write(rewrite(self, answer.read()))
            while chunk := answer.read1():
                self.wfile.write(chunk)

        def start(self, status, headers):
            self.send_response(status)
            for key, value in headers.items():
                self.send_header(key, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        config = json.loads(cluster.kubeconfig_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{server.server_port}"}
        (folder / "faulty").write_text(json.dumps(config))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield folder / "faulty"
        finally:
            server.shutdown()
