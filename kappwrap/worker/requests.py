"""A request line, and what it asks for."""

import re
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from kappwrap.errors import BadInput
from kappwrap.operations.options import Options
from kappwrap.spec.app import App, Settings
from kappwrap.spec.decoding import BadSetting, convert
from kappwrap.spec.validate import app_from

Id = str | int

_STDIN = re.compile(r"(?:^|=)(?:-|/dev/stdin)(?:,|$)")
_ONLY_FOR = {
    "redeploy": ("deploy",),
    "upgradeOnly": ("deploy",),
    "keepHistory": ("delete",),
    "orphan": ("delete",),
    "to": ("rollback",),
}


class Request(Settings, frozen=True, kw_only=True):
    id: Id
    op: Literal["deploy", "delete", "inspect", "plan", "rollback", "cancel"]
    app: dict[str, Any] | None = None
    supersede: bool = False
    redeploy: bool = False
    upgrade_only: bool = False
    recover: bool = False
    description: str = ""
    keep_history: bool = False
    orphan: bool = False
    to: int | None = None

    def options(self, base: Options) -> Options:
        own = ("redeploy", "upgrade_only", "recover", "description", "keep_history", "orphan")
        return replace(base, revision=self.to, **{name: getattr(self, name) for name in own})


def decode(line: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise BadInput(f"the line is not a JSON object: {error}", hint="send one request on each line") from None


def request_from(data: dict[str, Any]) -> Request:
    request = convert(data, Request)
    for key, ops in _ONLY_FOR.items():
        if data.get(key) and request.op not in ops:
            raise BadSetting((key,), f"it is not for {request.op}", hint=f"it goes with {' or '.join(ops)}")
    return request


def app_of(request: Request, namespace: str | None) -> App:
    if request.app is None:
        raise BadInput("the request has no app", hint='add "app": {"name": ...}')
    try:
        app = app_from({"namespace": namespace} | request.app)
    except BadSetting as error:
        raise error.under("app") from None
    paths = [
        *app.files,
        *app.values,
        *app.set_file,
        *(path for each in app.config_files for path in (*each.files, *each.env_files)),
    ]
    if any(isinstance(path, str) and _STDIN.search(path) for path in paths):
        raise BadInput("standard input carries the requests", hint="send the objects as `manifests`")
    return app
