"""The commands: their flags and their help."""

from collections.abc import Sequence
from typing import Any

import click

from kappwrap.cli import flags
from kappwrap.cli.flags import APP, GUARDS, OUTPUT, SOURCE, WHERE, WRITING, choice, switch, value, values
from kappwrap.version import __version__

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 120}


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrderOfUse,
    context_settings=_SETTINGS,
    epilog=_examples(
        "kappwrap deploy -a shop -n prod -f k8s/ --service-account deployer",
        "kappwrap deploy -c kappwrap.yaml",
        "kappwrap inspect -a shop -n prod",
    ),
)
@click.version_option(__version__, "--version", message="kappwrap %(version)s")
def kappwrap() -> None:
    """Deploy Kubernetes apps with kapp, helm or kubectl: scoped, truthful, never stuck."""


def _command(name: str, summary: str, params: Sequence[click.Parameter], *examples: str, entry: str = "run") -> None:
    def callback(**given: Any) -> int:
        from kappwrap.cli import running

        code: int = getattr(running, entry)(name, {key: each for key, each in given.items() if each not in (None, ())})
        return code

    epilog = _examples(
        *(example if "kappwrap" in example.split() else f"kappwrap {name} {example}" for example in examples)
    )
    if flags.APP[0] in params:
        listed = {each.name for each in params}
        params = [*params, *(each for each in flags.ACCEPTED if each.name not in listed)]
    short = summary.split(". ")[0].rstrip(".") + "."
    kappwrap.add_command(
        click.Command(name, params=list(params), callback=callback, help=summary, short_help=short, epilog=epilog)
    )


_command(
    "deploy",
    "Install or upgrade an app, prune what it dropped, and wait until it is ready.",
    [
        *APP,
        *SOURCE,
        flags.CREATE_NAMESPACE,
        flags.ATOMIC,
        value("--plan", "plan_in", meta="FILE", type=flags.PATH, help="Do exactly what `plan --out` wrote, or exit 6."),
        switch("--redeploy", help="Run the engine even if nothing has changed."),
        switch("--upgrade-only", help="Fail if the app is not installed yet."),
        *GUARDS,
        *WRITING,
        *WHERE,
        *OUTPUT,
    ],
    "-a shop -n prod -f k8s/ --service-account deployer",
    "-a shop -n prod --chart ./chart --values prod.yaml --set image.tag=v2 --atomic",
    "-c kappwrap.yaml",
)
_command(
    "plan",
    "Show what deploy would do, checked by the server. It writes nothing, and exits as deploy would on a refusal.",
    [
        *APP,
        *SOURCE,
        flags.CREATE_NAMESPACE,
        flags.EXIT_CODE,
        value("--out", "plan_out", meta="FILE", type=flags.PATH, help="Save the plan for `deploy --plan`."),
        *GUARDS,
        flags.SKIP_HOOKS,
        flags.RAW_OPTION,
        *WHERE,
        *OUTPUT,
    ],
    "-a shop -n prod -f k8s/",
    "-c kappwrap.yaml --out plan.json --report plan.md",
)
_command(
    "inspect",
    "Show an app's objects, their readiness and their drift.",
    [*APP, flags.EXIT_CODE, switch("--watch", help="Follow it until interrupted."), *WHERE, *OUTPUT],
    "-a shop -n prod",
    "-c kappwrap.yaml --exit-code",
)
_command(
    "delete",
    "Remove an app and wait until it is gone. An absent app is a success.",
    [
        *APP,
        switch("--all", "all_apps", help="Every app of the file."),
        switch("--keep-history", help="Keep the revisions, so that rollback can bring the app back."),
        switch("--orphan", help="Forget the app, and leave its objects running."),
        flags.DRY_RUN,
        switch("--adopt", help="Allow deleting an app that another stack deployed."),
        flags.DATA_LOSS,
        *WRITING,
        *WHERE,
        *OUTPUT,
    ],
    "-a shop -n prod",
    "-c kappwrap.yaml --all",
)
_command(
    "rollback",
    "Deploy the last good revision before the newest one.",
    [
        *APP,
        value("--to", "revision", meta="N", type=flags.COUNT, help="This revision instead."),
        flags.DRY_RUN,
        *GUARDS,
        *WRITING,
        *WHERE,
        *OUTPUT,
    ],
    "-a shop -n prod",
    "-a shop -n prod --to 3",
)
_command("history", "List an app's revisions, newest first.", [*APP, *WHERE, *OUTPUT], "-a shop -n prod")
_command(
    "list",
    "List the apps in a namespace, whichever tool deployed them.",
    [
        switch("-A", "--all-namespaces", help="In every namespace."),
        choice(
            "--status",
            "statuses",
            among="pending deployed failed interrupted deleted",
            multiple=True,
            help="Only these.",
        ),
        *WHERE,
        *OUTPUT,
    ],
    "-n prod",
    "-A --status failed",
)
_command(
    "get",
    "Print a revision's manifest, values or notes.",
    [
        click.Argument(["what"], type=click.Choice(["manifest", "values", "notes"])),
        *APP,
        value("--revision", meta="N", type=flags.COUNT, help="Default: the newest."),
        flags.SHOW_SECRETS,
        *WHERE,
        *OUTPUT,
    ],
    "manifest -a shop -n prod --revision 3",
)
_command(
    "render",
    "Print the manifests. It needs no cluster.",
    [
        *APP,
        *SOURCE,
        switch("--use-cluster", help="Render with the cluster's capabilities and `lookup`."),
        flags.SHOW_SECRETS,
        flags.SKIP_HOOKS,
        *WHERE,
        *OUTPUT,
    ],
    "-a shop --chart ./chart --values prod.yaml",
)
_command(
    "test",
    "Run a Helm release's tests, with their logs.",
    [*APP, flags.FAIL_AFTER, flags.LOCK_TIMEOUT, *WHERE, *OUTPUT],
    "-a shop -n prod",
)
_command(
    "rbac",
    "Print the service account, roles and bindings that an app needs, and no more.",
    [
        *APP,
        *SOURCE,
        switch("--check", help="Name the rights that the app's identity lacks."),
        flags.SKIP_HOOKS,
        *WHERE,
        *OUTPUT,
    ],
    "-a shop -n prod -f k8s/ --service-account deployer | kubectl apply -f -",
    "-a shop -n prod -f k8s/ --service-account deployer --check",
)
_command(
    "import",
    "Print live objects as clean manifests.",
    [
        value("-l", "--selector", meta="SELECTOR", help="Only objects with these labels."),
        values("--kind", "kinds", meta="KIND", help="Only this kind. Cluster-scoped kinds must be named."),
        values("--exclude-kind", "excluded_kinds", meta="KIND", help="Not this kind."),
        flags.SHOW_SECRETS,
        *WHERE,
        *OUTPUT,
    ],
    "-n prod -l app=shop > shop.yaml",
)
_command(
    "migrate",
    "Move an app to another engine without restarting a pod.",
    [
        *APP[:1],
        choice("--to", "to_engine", among=flags.ENGINES, required=True, help="The new engine."),
        flags.DRY_RUN,
        *GUARDS,
        *WRITING,
        *WHERE,
        *OUTPUT,
    ],
    "-a shop -n prod --to kapp",
)
_command(
    "cleanup",
    "Delete the apps of a stack that its file no longer lists. With -n, only those in that namespace.",
    [flags.DRY_RUN, flags.DATA_LOSS, *WRITING, *WHERE, *OUTPUT],
    "-c kappwrap.yaml --dry-run",
)
_command(
    "publish",
    "Push the rendered app to an OCI registry for Flux or Argo CD. It prints the objects that point them at it.",
    [
        click.Argument(["target"], metavar="oci://REPOSITORY:TAG"),
        choice("--for", "controller", among="flux argocd", help="Default: flux."),
        *APP[:1],
        *SOURCE,
        flags.SKIP_HOOKS,
        flags.ALLOW_EMPTY,
        *WHERE,
        *OUTPUT,
    ],
    "oci://registry.example/shop:v2 -a shop -n prod -f k8s/ > pointer.yaml",
)
_command(
    "worker",
    "Serve requests on stdin, one JSON object a line.",
    [flags.PARALLEL, flags.NAMESPACE, *flags.CLUSTER, flags.RESTRICTED],
    """echo '{"id": 1, "op": "inspect", "app": {"name": "shop", "namespace": "prod"}}' | kappwrap worker""",
    entry="work",
)
_command(
    "doctor",
    "Check the programs, the cluster and the identity that a run would use.",
    [*APP, *WHERE, *OUTPUT],
    "-n prod --service-account deployer",
)
_command(
    "schema",
    "Print the JSON Schema of kappwrap.yaml, of a result or of an event.",
    [click.Argument(["what"], type=click.Choice(["config", "result", "event"]))],
    "config > kappwrap.schema.json",
    entry="print_schema",
)
_command(
    "completion",
    "Print the script that completes kappwrap's commands in a shell.",
    [click.Argument(["shell"], type=click.Choice(["bash", "zsh", "fish"]))],
    "bash >> ~/.bashrc",
    entry="print_completion",
)
