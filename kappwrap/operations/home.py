"""The app's home namespace."""

from contextlib import suppress

from kappwrap.cluster.api import NAMESPACES
from kappwrap.errors import Forbidden, NotFound
from kappwrap.operations.job import Job


class NoNamespace(NotFound):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"the namespace {name} does not exist", hint="create it or add --create-namespace, or correct -n"
        )


def warn_if_no_home(job: Job) -> None:
    """A list in a namespace that does not exist is simply empty, which would hide a mistyped name."""
    with suppress(Forbidden):
        if job.api.get(NAMESPACES, "", job.namespace) is None:
            job.warn(NoNamespace(job.namespace).message)
