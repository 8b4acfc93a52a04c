"""`import`: live objects as manifests that are fit for git."""

from kappwrap.cluster.discovery import Catalog, Kind
from kappwrap.engines.registry import unmarked
from kappwrap.errors import BadInput, Forbidden
from kappwrap.manifest.masking import masked
from kappwrap.manifest.objects import Object, ref_of
from kappwrap.manifest.order import rank
from kappwrap.operations.home import warn_if_no_home
from kappwrap.operations.job import Job
from kappwrap.planning.pristine import is_declared, pristine
from kappwrap.process.threads import parallel_map
from kappwrap.spec.decoding import nearest

_NEVER_DECLARED = ("Event", "Lease", "PodMetrics")


def import_objects(job: Job) -> None:
    options, catalog = job.options, job.api.catalog()
    named = [_kind(catalog, word) for word in options.kinds]
    excluded = [_kind(catalog, word) for word in options.excluded_kinds]
    usual = (
        kind
        for kind, *_ in catalog.kinds.values()
        if kind.namespaced and {"list", "create"} <= {*kind.verbs} and kind.kind not in _NEVER_DECLARED
    )

    def listed(kind: Kind) -> list[Object]:
        try:
            found = job.api.list(kind, job.namespace, labels=options.selector, keep=is_declared).items
        except Forbidden:
            if named:
                raise
            job.warn(f"RBAC hides {kind.plural}, so they are left out")
            return []
        if found and kind.kind == "Secret" and not (options.show_secrets or named):
            job.warn(f"Secrets are left out ({len(found)}); add --show-secrets to include them")
            return []
        return found

    for name in sorted(catalog.unavailable):
        job.warn(f"the API {name} is unavailable, so its objects are left out")
    live = [
        obj
        for found in parallel_map(listed, [kind for kind in named or usual if kind not in excluded])
        for obj in found
    ]
    if not live:
        warn_if_no_home(job)
    objects = sorted((pristine(unmarked(obj)) for obj in live), key=lambda obj: (rank(ref_of(obj)), ref_of(obj)))
    job.note(objects=tuple(obj if options.show_secrets else masked(obj, job.masker) for obj in objects))


def _kind(catalog: Catalog, word: str) -> Kind:
    """By its kind or its plural, in any case, with or without its group."""
    name, _, group = word.lower().partition(".")
    preferred = [kinds[0] for kinds in catalog.kinds.values()]
    for kind in preferred:
        if name in (kind.kind.lower(), kind.plural) and group in ("", kind.group):
            return kind
    raise BadInput(
        f"the cluster has no kind {word}",
        hint=nearest(name, (kind.kind for kind in preferred)).partition("choose")[0] or "see `kubectl api-resources`",
    )
