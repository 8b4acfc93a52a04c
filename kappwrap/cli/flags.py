"""The flags, in the groups that commands share. An app's flag has the name of its field in `App`."""

import copy
from typing import Any

import click


def value(*names: str, meta: str, help: str, **more: Any) -> click.Option:
    return click.Option(names, metavar=meta, help=help, **more)


def values(*names: str, meta: str, help: str, **more: Any) -> click.Option:
    return value(*names, meta=meta, help=f"{help} Repeatable.", multiple=True, **more)


def switch(*names: str, help: str) -> click.Option:
    return click.Option(names, is_flag=True, default=None, help=help)


def choice(*names: str, among: str, help: str, **more: Any) -> click.Option:
    return click.Option(names, type=click.Choice(among.split()), help=help, **more)


PATH = click.Path(readable=False)  # for completion; the reader reports a bad path with its place
COUNT = click.IntRange(min=1)
ENGINES = "kapp helm kubectl"

NAMESPACE = value("-n", "--namespace", meta="NAME", help="The app's home, and the default for its objects.")
CLUSTER = [
    value("--kubeconfig", meta="FILE", type=PATH, help="Default: as kubectl, then in-cluster credentials."),
    value("--context", meta="NAME", help="The kubeconfig's context."),
]
PARALLEL = value("--parallel", meta="N", type=COUNT, help="Apps at once on each cluster. Default 8.")
RESTRICTED = switch("--restricted", help="Do not trust the app's description. Needs -n.")

WHERE = [
    NAMESPACE,
    value("-c", "--config", meta="FILE", type=PATH, help="Default: ./kappwrap.yaml, if no source flag is given."),
    value("--service-account", meta="NAME", help="Act as this account of the app's namespace."),
    value("--kubeconfig-secret", meta="NAME[:KEY]", help="Act with the kubeconfig in this Secret."),
    value("--timeout", meta="TIME", help="Such as 90s. Default 5m."),
    *CLUSTER,
    values("--cluster", "clusters", meta="NAME", help="Only this cluster of the file."),
    value("--shard", meta="I/N", help="Only shard I, counted from 0, of the file's clusters."),
    PARALLEL,
    RESTRICTED,
]
APP = [
    values("-a", "--app", "apps", meta="NAME", help="The app; with a file, one of those to pick."),
    choice("--engine", among=ENGINES, help="Default: the one that has the app, else helm for a chart, else kapp."),
]
SOURCE = [
    values("-f", "--file", "files", meta="PATH", type=PATH, help="A manifest, a folder of them, or - for stdin."),
    value("-k", "--kustomize", meta="FOLDER", type=PATH, help="A kustomization."),
    value("--chart", meta="CHART", type=PATH, help="A folder, an archive, REPO/NAME or oci://..."),
    value("--repo", meta="URL", help="The chart's repository."),
    value("--chart-version", meta="VERSION", help="Default: the newest."),
    values("--values", meta="FILE", type=PATH, help="Values for the chart."),
    values("--set", meta="KEY=VALUE", help="A value, typed as Helm types it."),
    values("--set-string", meta="KEY=TEXT", help="A value that stays text."),
    values("--set-file", meta="KEY=FILE", help="A value from a file's content."),
    value("--default-namespace", meta="NAME", help="For objects that name none, if not the app's own."),
    value("--into-ns", meta="NAME", help="Put every namespaced object here."),
    values("--map-ns", meta="A=B", help="Move the objects of namespace A to B."),
]
SKIP_HOOKS = switch("--skip-hooks", help="Leave the chart's hooks out.")
DATA_LOSS = switch("--allow-data-loss", help="Allow deleting a Namespace, a CRD, a volume or a claim.")
ALLOW_EMPTY = switch("--allow-empty", help="Allow a source with no objects.")
GUARDS = [
    switch("--adopt", help="Allow taking objects that exist and are not this app's."),
    ALLOW_EMPTY,
    switch("--allow-replace", help="Allow replacing an object whose immutable field changed."),
    DATA_LOSS,
    switch("--force-conflicts/--no-force-conflicts", help="Take back fields that others wrote. The default."),
]
RAW_OPTION = values("--raw-option", "raw_options", meta="FLAG", help="A flag for the engine, from its allow-list.")
FAIL_AFTER = value(
    "--fail-after", meta="TIME", help="How long a pod's error may last. Default 60s; 15s for an absent image."
)
LOCK_TIMEOUT = value("--lock-timeout", meta="TIME", help="How long to queue for the app's lock. Default 5m.")
WRITING = [
    switch("-y", "--yes", help="Do not ask first. It lifts no guard."),
    switch("--wait/--no-wait", help="Wait until the app is ready, or gone. The default."),
    FAIL_AFTER,
    LOCK_TIMEOUT,
    value("--history-max", meta="N", type=COUNT, help="Revisions to keep. Default 10."),
    value("--description", meta="TEXT", help="A note for the history."),
    switch("--recover", help="Repair a Helm release that another tool left pending."),
    SKIP_HOOKS,
    RAW_OPTION,
]
CREATE_NAMESPACE = switch("--create-namespace", help="Create the app's namespace. It is never deleted with the app.")
ATOMIC = switch("--atomic", help="On failure go back to the last good revision, or remove a first install.")
SHOW_SECRETS = switch("--show-secrets", help="Print secret values instead of masking them.")
DRY_RUN = switch("--dry-run", help="Show what it would do, and change nothing.")
EXIT_CODE = switch("--exit-code", help="Exit 3 if there are changes, drift or objects that are not ready.")
OUTPUT = [
    choice("-o", "--output", among="text json jsonl", help="json is one result; jsonl is one event a line."),
    values("--report", "reports", meta="FILE", type=PATH, help="Also write a .json, .md, .xml or .html report."),
    switch("--ui", help="Serve a live page on loopback while the run lasts."),
    switch("-v", "--verbose", help="Show every change, diff and line of the engine."),
    switch("-q", "--quiet", help="Show no progress."),
]


def _unlisted(option: click.Option) -> click.Option:
    hidden = copy.copy(option)
    hidden.hidden = True
    return hidden


# A script may keep one list of an app's flags for every command. Each command lists only those that matter to it.
ACCEPTED = [*map(_unlisted, (*APP[1:], *SOURCE, *GUARDS, *WRITING, CREATE_NAMESPACE, ATOMIC))]
