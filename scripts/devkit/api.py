"""A small Kubernetes client on keep-alive connections: a request costs a few milliseconds, kubectl about ninety."""

import http.client
import json
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

Object = dict[str, Any]

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
    "apply": "application/apply-patch+yaml",
}


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


UNAVAILABLE = (OSError, http.client.HTTPException, ApiError)


class Api:
    """Safe to share between threads. A namespace given for a cluster-scoped kind is ignored."""

    def __init__(self, port: int, ca: Path, token: str, agent: str = "sandbox") -> None:
        self._port = port
        self._tls = ssl.create_default_context(cafile=ca)
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": agent}
        self._local = threading.local()
        self._resources: dict[tuple[str, str], Object] = {}

    def get(self, api_version: str, kind: str, name: str, namespace: str | None = None) -> Object:
        return self.request("GET", self.path(api_version, kind, name, namespace))

    def find(self, api_version: str, kind: str, name: str, namespace: str | None = None) -> Object | None:
        """The object, or None when it or its kind does not exist."""
        try:
            return self.get(api_version, kind, name, namespace)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def list(
        self, api_version: str, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> list[Object]:
        path = self.path(api_version, kind, None, namespace)
        items = self.request("GET", path, labelSelector=labels, fieldSelector=fields)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def create(self, obj: Object, namespace: str | None = None) -> Object:
        path = self.path(obj["apiVersion"], obj["kind"], None, obj["metadata"].get("namespace", namespace))
        return self.request("POST", path, obj)

    def apply(self, obj: Object, namespace: str | None = None, *, manager: str = "sandbox") -> Object:
        """Server-side apply, taking conflicting fields."""
        meta = obj["metadata"]
        path = self.path(obj["apiVersion"], obj["kind"], meta["name"], meta.get("namespace", namespace))
        return self.request("PATCH", path, obj, PATCH_TYPES["apply"], fieldManager=manager, force="true")

    def patch(
        self,
        api_version: str,
        kind: str,
        name: str,
        namespace: str | None,
        patch: Any,
        *,
        type: str = "merge",
        subresource: str = "",
        manager: str = "",
    ) -> Object:
        path = f"{self.path(api_version, kind, name, namespace)}/{subresource}".rstrip("/")
        return self.request("PATCH", path, patch, PATCH_TYPES[type], fieldManager=manager)

    def patch_status(self, api_version: str, kind: str, name: str, namespace: str | None, status: Object) -> Object:
        return self.patch(api_version, kind, name, namespace, {"status": status}, subresource="status")

    def delete(self, api_version: str, kind: str, name: str, namespace: str | None = None, **options: Any) -> None:
        """Asks for deletion and does not wait. An absent object is no error. Options are DeleteOptions fields."""
        try:
            path = self.path(api_version, kind, name, namespace)
            self.request("DELETE", path, {"propagationPolicy": "Background", **options})
        except ApiError as error:
            if error.code != 404:
                raise

    def logs(self, pod: str, namespace: str, **query: Any) -> str:
        return self.request("GET", f"{self.path('v1', 'Pod', pod, namespace)}/log", **query)

    def token(self, service_account: str, namespace: str) -> str:
        path = f"{self.path('v1', 'ServiceAccount', service_account, namespace)}/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def watch(self, path: str, **query: Any) -> Iterator[Object]:
        """Watch events, until the server ends the stream."""
        connection = self._connect(timeout=None)
        try:
            connection.request("GET", f"{path}?{urlencode({'watch': 'true', **query})}", headers=self._headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(response.status, response.read().decode())
            yield from (json.loads(line) for line in response if line.endswith(b"\n"))
        finally:
            connection.close()

    def path(self, api_version: str, kind: str, name: str | None = None, namespace: str | None = None) -> str:
        base = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        if (api_version, kind) not in self._resources:
            served = self.request("GET", base)["resources"]
            self._resources |= {(api_version, each["kind"]): each for each in served if "/" not in each["name"]}
        resource = self._resources.get((api_version, kind))
        if resource is None:
            raise ApiError(404, f"{api_version} has no kind {kind}")
        if resource["namespaced"] and name and not namespace:
            raise ValueError(f"{kind} {name} needs a namespace")  # or find() would call it absent
        scope = f"/namespaces/{namespace}" if resource["namespaced"] and namespace else ""
        return f"{base}{scope}/{resource['name']}" + (f"/{name}" if name else "")

    def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: Any
    ) -> Any:
        """The decoded JSON reply, or the text of any other."""
        given = {key: value for key, value in query.items() if value != ""}
        url = f"{path}?{urlencode(given)}" if given else path
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        try:
            response, content = self._send(method, url, data, content_type)
        except (ConnectionError, ssl.SSLError):  # the server closed an idle connection, or was restarted
            response, content = self._send(method, url, data, content_type)
        is_json = "json" in response.getheader("Content-Type", "")
        reply = json.loads(content) if is_json else content.decode(errors="replace")
        if response.status >= 400:
            raise ApiError(response.status, reply.get("message", "") if is_json else reply)
        return reply

    def _send(
        self, method: str, url: str, data: bytes | None, content_type: str
    ) -> tuple[http.client.HTTPResponse, bytes]:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect(timeout=60)
        connection = self._local.connection
        try:
            connection.request(method, url, data, {**self._headers, "Content-Type": content_type})
            response = connection.getresponse()
            return response, response.read()
        except BaseException:
            connection.close()
            raise

    def _connect(self, timeout: float | None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self._port, timeout=timeout, context=self._tls)
