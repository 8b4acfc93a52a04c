"""The first half of `cleanup`: finding the apps that were deployed as this stack's and that it no longer lists."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from kappwrap.errors import BadInput, Forbidden
from kappwrap.operations.job import Job
from kappwrap.operations.recording import is_member, stack_name
from kappwrap.spec.stack import Entry
from kappwrap.state.revision import Revision
from kappwrap.state.store import histories, revisions_in


def find_strays(job: Job) -> None:
    listed = [each.app for each in job.run.stack.listed if each.cluster_name == job.entry.cluster_name]
    default = job.run.site.caller(job.entry.cluster.context).namespace
    homes = {(app.namespace or default, app.name) for app in listed}
    names = {each.app.name for each in job.run.stack.listed}
    strays = []
    for namespace, name, newest in _members(job, {namespace for namespace, _ in homes}):
        # A file that is deployed to several namespaces has a copy in each, and a run is about one of them.
        is_copy = newest.placed_by_run and namespace != job.run.stack.namespace
        is_unsure = is_copy or newest.stack != stack_name(job)
        if (namespace, name) in homes or (is_unsure and name in names):
            continue
        if is_copy and namespace != default:
            job.warn(f"{namespace}/{name} is left alone: the file did not put it there. It takes -n {namespace}")
            continue
        app = replace(job.app, name=name, namespace=namespace, engine=None)
        strays.append(Entry(app, job.entry.cluster_name, job.entry.cluster))
    job.run.shared["strays", job.entry.cluster_name] = strays
    job.instead = []


def _members(job: Job, known: Collection[str]) -> Iterator[tuple[str, str, Revision]]:
    """The namespace, the name and the newest revision of each app that is recorded as this stack's."""
    try:
        records = histories(job.api, job.run.stack.namespace or "")
    except Forbidden:
        namespaces = sorted({job.namespace, *known})
        records = {key: found for namespace in namespaces for key, found in histories(job.api, namespace).items()}
        job.warn(f"RBAC allows no search of the whole cluster, so it was limited to {', '.join(namespaces)}")
    for (namespace, name), found in sorted(records.items()):
        try:
            newest = next(iter(revisions_in(found)), None)
        except BadInput as error:
            job.warn(f"it cannot be told whose {namespace}/{name} is: {error.message}")
            continue
        if newest and is_member(job, newest) and newest.status != "deleted":
            yield namespace, name, newest
