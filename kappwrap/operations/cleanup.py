"""The first half of `cleanup`: finding the apps that were deployed as this stack's and that it no longer lists."""

from msgspec.structs import replace

from kappwrap.errors import BadInput, Forbidden
from kappwrap.operations.job import Job
from kappwrap.operations.recording import stack_name
from kappwrap.spec.stack import Entry
from kappwrap.state.store import histories, revisions_in


def find_strays(job: Job) -> None:
    listed = [each.app for each in job.run.stack.listed if each.cluster_name == job.entry.cluster_name]
    default = job.run.site.caller(job.entry.cluster.context).namespace
    homes = {(app.namespace or default, app.name) for app in listed}
    try:
        records = histories(job.api, job.options.restricted or "")
    except Forbidden:
        namespaces = sorted({job.namespace, *(namespace for namespace, _ in homes)})
        job.warn(f"RBAC allows no search of the whole cluster, so only {', '.join(namespaces)} were searched")
        records = {key: found for namespace in namespaces for key, found in histories(job.api, namespace).items()}
    strays = []
    for (namespace, name), found in sorted(records.items()):
        try:
            newest = revisions_in(found)[:1]
        except BadInput as error:
            job.warn(f"it cannot be told whose {namespace}/{name} is: {error.message}")
            continue
        if (namespace, name) not in homes and any(
            each.stack == stack_name(job) and each.status != "deleted" for each in newest
        ):
            app = replace(job.app, name=name, namespace=namespace, engine=None)
            strays.append(Entry(app, job.entry.cluster_name, job.entry.cluster))
    job.run.shared["strays", job.entry.cluster_name] = strays
    job.instead = []
