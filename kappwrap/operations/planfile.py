"""Plan files: what was reviewed, pinned so that a later deploy does just that. docs/formats.md has the format."""

import hashlib
import hmac
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from kappwrap.errors import BadInput, StalePlan
from kappwrap.manifest.masking import Masker, masked, secret_values
from kappwrap.manifest.normal import declarable
from kappwrap.manifest.objects import Object, Ref, by_ref, dig, is_secret, put, uid_of
from kappwrap.manifest.reader import decode
from kappwrap.operations.estate import Estate
from kappwrap.operations.goal import Goal
from kappwrap.operations.job import Job, Run
from kappwrap.planning.guards import listed
from kappwrap.planning.model import Objects, Plan
from kappwrap.spec.files import read_file, write_atomically
from kappwrap.spec.relative import assignments

FORMAT = 1
# Charts put hashes of their Secrets in annotations and variables. An image's tag only looks like one.
_CHECKSUM = re.compile(rb'("image":"[^"]*")|(?<!sha256:)\b[0-9a-f]{32,}')


class Pin(Struct, frozen=True, kw_only=True, rename="camel"):
    name: str
    namespace: str
    cluster: str | None
    server: str
    engine: str
    revision: int | None
    keyed_by: str  # "environment", "revision", or "" where secret values are left out of the hashes
    changes: list[str]
    objects: dict[str, str]
    live: dict[str, str]


class PlanFile(Struct, frozen=True, kw_only=True, rename="camel"):
    format: int = FORMAT
    invocation: dict[str, Any]
    apps: list[Pin]


def read_plan(path: str) -> PlanFile:
    try:
        data = msgspec.json.decode(decode(read_file(path), path))
        if isinstance(version := dig(data, "format"), int) and version > FORMAT:
            raise BadInput(
                f"{path} has format {version}, and this kappwrap reads up to {FORMAT}", hint="upgrade kappwrap"
            )
        return msgspec.convert(data, PlanFile)
    except (msgspec.DecodeError, msgspec.ValidationError) as error:
        raise BadInput(f"{path} is not a plan file: {error}", hint="make one with `kappwrap plan --out`") from None


def write_plan(run: Run, path: str) -> None:
    invocation = dict(run.options.invocation)
    if run.shared.get("secret flags"):
        invocation["flags"] = {
            key: value for key, value in invocation["flags"].items() if key not in ("set", "setString")
        }
    pins = [run.shared["pin", entry.key] for entry in run.stack.entries]
    text = msgspec.json.format(msgspec.json.encode(PlanFile(invocation=invocation, apps=pins)), indent=1).decode()
    write_atomically(path, f"{text}\n")


def pin(job: Job, estate: Estate, goal: Goal, plan: Plan) -> None:
    if not job.options.plan_out:
        return
    found = job.run.shared["pin", job.entry.key] = _pin(job, estate, goal, plan, _keys(estate))
    secrets = [value for obj in (*goal.content.objects, *goal.hooks) for value in secret_values(obj)]
    if (secrets or job.sources.secrets) and not found.keyed_by:
        job.warn("a first install's plan file pins no secret value or checksum; set KAPPWRAP_PLAN_KEY to pin them")
    flags = job.options.invocation.get("flags", {})
    given = [value for text in (*flags.get("set", ()), *flags.get("setString", ())) for _, value in assignments(text)]
    if any(
        plain and plain in secret
        for value in given
        for plain in value.replace("\\", "").strip("{}").split(",")
        for secret in secrets
    ):
        job.run.shared["secret flags"] = True
        job.warn(
            "a --set value goes into a Secret, so the plan file holds no --set; give them to `deploy --plan` again"
        )


def verify(job: Job, estate: Estate, goal: Goal, plan: Plan) -> Callable[[Objects], None]:
    """Raises unless all is as it was planned. Returns the same check for an engine's second render."""
    path = job.options.plan_in
    if not path:
        return lambda _: None
    old = next((each for each in read_plan(path).apps if (each.cluster, each.name) == job.entry.key), None)
    if old is None:
        raise StalePlan(f"{path} has no plan for {job.app.name}", hint="plan again")
    keys = {name: key for name, key in _keys(estate).items() if name == old.keyed_by}
    if not keys and old.keyed_by == "environment":
        raise BadInput(f"{path} was made with KAPPWRAP_PLAN_KEY, which is not set", hint="set it to the same value")
    places = {str(ref): place for ref, place in goal.places.items()}

    def refuse(found: Iterable[str]) -> None:
        if reasons := list(found):
            hint = "plan and review again"
            hint += "; a chart that renders differently each time cannot use a plan file" if job.app.chart else ""
            hint += ", or pipe in the same input as for the plan" if "-" in job.app.files else ""
            raise StalePlan(f"{path} is out of date, so nothing was changed:{listed(reasons)}", hint=hint)

    def other_objects(now: Mapping[str, str], names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if now.get(name) != old.objects.get(name):
                yield f"the input has changed for {name}" + (f", at {places[name]}" if name in places else "")

    new = _pin(job, estate, goal, plan, keys)
    facts = ("namespace", "server", "engine", "revision")
    refuse(
        f"the {fact} was {getattr(old, fact)} and is now {getattr(new, fact)}"
        for fact in facts
        if getattr(old, fact) != getattr(new, fact)
    )
    refuse(other_objects(new.objects, {**old.objects, **new.objects}))
    refuse(
        f"the live {name} has changed" for name in {**old.live, **new.live} if old.live.get(name) != new.live.get(name)
    )
    refuse(f"the plan differs in: {change}" for change in sorted({*old.changes} ^ {*new.changes}))
    return lambda again: refuse(other_objects(_digests(job, goal, again, keys), map(str, again)))


def _keys(estate: Estate) -> dict[str, str]:
    """Neither is in the file, so nobody who has only the file can try guesses against its hashes."""
    newest = estate.store.newest
    keys = {"environment": os.environ.get("KAPPWRAP_PLAN_KEY", ""), "revision": newest.key if newest else ""}
    return {name: key for name, key in keys.items() if key}


def _pin(job: Job, estate: Estate, goal: Goal, plan: Plan, keys: Mapping[str, str]) -> Pin:
    live: dict[Ref, Object] = {**plan.doomed, **plan.spared}
    for step in (*plan.shared, *plan.steps):
        if step.live and step.ref != Ref("", "Namespace", "", job.namespace):  # the deploy makes that before it looks
            stays = dig(step.desired, "spec", "replicas") in (None, dig(step.live, "spec", "replicas"))
            live[step.ref] = put(step.live, ("spec", "replicas"), None) if stays else step.live  # an autoscaler's
    home = f"Namespace {job.namespace}"
    changes = [f"{each.action} {Ref(each.group, each.kind, each.namespace, each.name)}" for each in plan.changes]
    return Pin(
        name=job.app.name,
        namespace=job.namespace,
        cluster=job.entry.cluster_name,
        server=job.connection.context.server,
        engine=estate.engine.name,
        revision=estate.store.newest.number if estate.store.newest else None,
        keyed_by=next(iter(keys), ""),
        changes=[change for change in changes if not change.endswith(f" {home}")],
        objects=_digests(job, goal, by_ref((*goal.shared, *goal.content.objects, *goal.hooks)), keys),
        live=_digests(job, goal, {ref: declarable(obj) | {"uid": uid_of(obj)} for ref, obj in live.items()}, keys),
    )


def _digests(job: Job, goal: Goal, objects: Objects, keys: Mapping[str, str]) -> dict[str, str]:
    key = next(iter(keys.values()), "").encode()
    # Which values are known to be secret must not depend on what else the run has read.
    masker = Masker()
    masker.add_resolved(job.sources.secrets.values())
    secrets = [*filter(is_secret, (*goal.content.objects, *goal.hooks, *objects.values()))]
    masker.learn(secrets)
    short = [value.encode() for value in job.sources.secrets.values() if value]

    def digest(obj: Object) -> str:
        text = msgspec.json.encode(obj if key else masked(obj, masker), order="sorted")
        if not key and (secrets or short):
            text = _CHECKSUM.sub(rb"\1", text)
            for value in short:
                text = text.replace(value, b"")
        return hmac.new(key, text, hashlib.sha256).hexdigest()[:32]

    return {str(ref): digest(obj) for ref, obj in objects.items()}
