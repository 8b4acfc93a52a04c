"""The kubelet endpoint that the API server calls for pods/log."""

import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from devkit.node import images, timestamp
from devkit.node.kubelet import Kubelet
from devkit.node.pod import Pod


def log_server(kubelet: Kubelet, folder: Path) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            match url.path.split("/"):
                case ["", "containerLogs", namespace, name, container] if pod := kubelet.find(namespace, name):
                    code, body = _logs(pod, container, dict(parse_qsl(url.query)))
                case _:
                    code, body = 404, b"not found"
            self.send_response(code)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.crt", folder / "server.key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    return server


def _logs(pod: Pod, name: str, query: dict[str, str]) -> tuple[int, bytes]:
    run = pod.runs.get(name) or images.waiting("ContainerCreating")
    where = f'container "{name}" in pod "{pod.meta["name"]}"'
    previous = query.get("previous") == "true"
    if previous and not run.last_state:
        return 400, f"previous terminated {where} not found".encode()
    if not run.has_run:
        reason = run.state["waiting"]["reason"]
        words = {"ErrImagePull": "image can't be pulled", "ImagePullBackOff": "trying and failing to pull image"}
        return 400, f"{where} is waiting to start: {words.get(reason, reason)}".encode()
    container = next(each for each in pod.containers if each["name"] == name)
    state = run.last_state if previous or "waiting" in run.state else run.state
    lines = images.log_lines(container, state, pod.env.get(name, {}))
    if "tailLines" in query:
        lines = lines[max(0, len(lines) - int(query["tailLines"])) :]
    prefix = f"{timestamp(pod.arrived)} " if query.get("timestamps") == "true" else ""
    body = "".join(f"{prefix}{line}\n" for line in lines).encode()
    return 200, body[: int(query.get("limitBytes", len(body)))]
