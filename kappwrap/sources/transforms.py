"""Programs that rewrite or validate the objects, by the KRM function protocol: a ResourceList in, one out."""

import os
import shutil
from collections.abc import Callable, Sequence

from kappwrap.errors import BadInput, TimedOut, ToolMissing
from kappwrap.manifest.objects import Document, Object, dig, without_metadata
from kappwrap.manifest.reader import documents_of, read_value
from kappwrap.manifest.writer import json_text
from kappwrap.process.budget import Budget
from kappwrap.process.capture import capture
from kappwrap.process.programs import caller_environment
from kappwrap.spec.app import Transform
from kappwrap.spec.durations import seconds

# Functions built on kyaml keep their bookkeeping in these.
_INTERNAL = (
    "internal.config.kubernetes.io/",
    "config.kubernetes.io/index",
    "config.kubernetes.io/path",
    "config.k8s.io/id",
)
_NOTHING_WRITTEN = "mend or remove the transform; nothing was written"


def transformed(
    documents: Sequence[Document], transform: Transform, folder: str, budget: Budget, warn: Callable[[str], None]
) -> list[Document]:
    name, *arguments = transform.command
    program = shutil.which(os.path.join(folder, name) if os.sep in name else name)
    if program is None:
        raise ToolMissing(f"the transform {name} is not a program", hint="check its path and that it is executable")
    given: Object = {"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList"}
    given["items"] = [document.object for document in documents]
    if transform.config is not None:
        given["functionConfig"] = transform.config
    try:
        ran = capture(
            [os.path.abspath(program), *arguments],
            env=caller_environment(),
            budget=budget.child(seconds(transform.timeout)),
            stdin=f"{json_text(given)}\n".encode(),
            cwd=folder,
        )
    except TimedOut:
        budget.check()
        raise BadInput(f"the transform {name} did not end in {transform.timeout}", hint=_NOTHING_WRITTEN) from None

    try:
        answer = read_value(ran.stdout, f"the output of {name}")
    except BadInput:
        answer = None
    results = dig(answer, "results") if isinstance(dig(answer, "results"), list) else []
    errors = [_said(result) for result in results if (dig(result, "severity") or "error") == "error"]
    if ran.exit_code or errors:
        cause = "; ".join(errors) or ran.stderr.strip() or f"exit status {ran.exit_code}"
        raise BadInput(f"the transform {name} failed: {cause}", hint="correct what it names; nothing was written")
    if dig(answer, "kind") != "ResourceList" or not isinstance(answer.get("items"), list):
        raise BadInput(f"the transform {name} did not print a ResourceList with items", hint=_NOTHING_WRITTEN)
    for result in results:
        warn(f"{name}: {_said(result)}")
    return [
        Document(without_metadata(document.object, lambda key, _: key.startswith(_INTERNAL)), document.place)
        for index, item in enumerate(answer["items"], 1)
        for document in documents_of(item, f"item {index} from the transform {name}")
    ]


def _said(result: Object) -> str:
    about = " ".join(str(part) for key in ("kind", "name") if (part := dig(result, "resourceRef", key)))
    return ": ".join(filter(None, (about, str(dig(result, "message") or ""))))
