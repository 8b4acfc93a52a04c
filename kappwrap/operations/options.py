"""What a command's own flags ask for, apart from the app's settings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from kappwrap.results import Change

Confirm = Callable[[str, Sequence[Change], Callable[[], None]], bool]  # the question, and a check for cancellation


class Options(Struct, frozen=True, kw_only=True):
    parallel: int = 8
    restricted: str | None = None  # the only home namespace allowed
    confirm: Confirm | None = None
    recover: bool = False
    description: str = ""
    dry_run: bool = False
    exit_code: bool = False
    show_secrets: bool = False

    redeploy: bool = False
    upgrade_only: bool = False
    plan_in: str | None = None
    plan_out: str | None = None
    invocation: Mapping[str, Any] = {}  # how the apps were named, for the plan file

    keep_history: bool = False
    orphan: bool = False
    watch: bool = False
    use_cluster: bool = False
    what: str = "manifest"
    revision: int | None = None
    to_engine: str | None = None
    check: bool = False
    all_namespaces: bool = False
    statuses: Sequence[str] = ()
    selector: str | None = None
    kinds: Sequence[str] = ()
    excluded_kinds: Sequence[str] = ()
    target: str = ""
    controller: str = "flux"
