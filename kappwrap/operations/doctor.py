"""`doctor`: the programs, the cluster and the identity that a run would use, and what is missing."""

import re

from kappwrap.cluster.rights import missing
from kappwrap.engines.registry import ENGINES, default_engine
from kappwrap.errors import KappwrapError, ToolMissing
from kappwrap.operations.home import warn_if_no_home
from kappwrap.operations.job import Job
from kappwrap.operations.rights import Missing
from kappwrap.process.budget import Budget
from kappwrap.process.programs import caller_environment, find_program
from kappwrap.process.stream import collect
from kappwrap.process.threads import parallel_map
from kappwrap.results import Check
from kappwrap.sources.helm import helm_major
from kappwrap.state.lock import lock_rights
from kappwrap.state.store import store_rights
from kappwrap.version import __version__

_VERSION_COMMANDS = {
    "kubectl": ("version", "--client"),
    "kapp": ("version",),
    "helm": ("version", "--short"),
    "sops": ("--disable-version-check", "--version"),
    "oras": ("version",),
}


def doctor(job: Job) -> None:
    apps = [entry.app for entry in job.run.stack.listed] or [job.app]
    needed = {"kubectl", *(default_engine(app).name for app in apps if app.has_source or app.engine)}
    needed |= {"helm" for app in apps if app.chart} | {each.type for app in apps for each in app.secrets.values()}
    programs = parallel_map(lambda name: _program(name, job.budget), _VERSION_COMMANDS)
    checks = [Check("kappwrap", True, __version__)]
    for check in programs:
        is_spare = not check.ok and check.name not in needed and check.name not in ENGINES
        checks.append(
            Check(check.name, True, "not installed; only some features use it", check.hint) if is_spare else check
        )
    job.note(checks=tuple(checks))
    if lacking := next((check for check in programs if not check.ok and check.name in needed), None):
        raise ToolMissing(lacking.message, hint=lacking.hint)

    step = "cluster"
    try:
        api = job.api
        version = api.request("GET", "/version")["gitVersion"]
        checks.append(Check(step, True, f"Kubernetes {version} at {api.server}, namespace {job.namespace}"))
        step = "identity"
        checks.append(Check(step, True, api.whoami()))
        checks += (
            Check(f"API {name}", False, "unavailable", "see `kubectl get apiservices`")
            for name in sorted(api.catalog().unavailable)
        )
        warn_if_no_home(job)
        step = "rights"
        if denied := missing(api, [*lock_rights(job.namespace, job.app.name), *store_rights(job.namespace)]):
            raise Missing(denied)
        checks.append(Check(step, True, "it may keep locks and revisions here"))
    except KappwrapError as error:
        checks.append(Check(step, False, error.message, error.hint))
        raise
    finally:
        job.note(checks=tuple(checks))


def _program(name: str, budget: Budget) -> Check:
    try:
        path = find_program(name)
        said = collect([path, *_VERSION_COMMANDS[name]], env=caller_environment(), budget=budget).stdout.decode(
            errors="replace"
        )
        if name == "helm":
            helm_major(budget)
    except ToolMissing as error:
        return Check(name, False, error.message, error.hint)
    version = re.search(r"\d+\.\d+\.\d+|develop", said)
    return Check(name, True, f"{version[0] if version else 'unknown version'} at {path}")
