"""`publish`: the rendered app as an OCI artifact, and the objects that point a GitOps controller at it."""

import gzip
import io
import re
import tarfile
from collections.abc import Sequence

import msgspec

from kappwrap.errors import BadInput, EngineFailed, Guarded, Unauthenticated
from kappwrap.manifest.objects import Object, is_secret, ref_of
from kappwrap.manifest.writer import yaml_stream, yaml_text
from kappwrap.operations.goal import refuse_hooks
from kappwrap.operations.job import Job
from kappwrap.operations.render import rendered_goal
from kappwrap.process.capture import capture
from kappwrap.process.programs import caller_environment, find_program
from kappwrap.sources.chart import LOOPBACK_REGISTRY

_TARGET = re.compile(r"oci://([\w.-]+(?::\d+)?(?:/[a-z0-9]+(?:[._-]+[a-z0-9]+)*)+)(?::(\w[\w.-]{0,127}))?", re.ASCII)
_MEDIA_TYPES = {  # of the config, and of the one layer
    "flux": ("application/vnd.cncf.flux.config.v1+json", "application/vnd.cncf.flux.content.v1.tar+gzip"),
    "argocd": ("application/vnd.oci.image.config.v1+json", "application/vnd.oci.image.layer.v1.tar+gzip"),
}
_FIXED_DATE = "org.opencontainers.image.created=1970-01-01T00:00:00Z"  # or oras stamps the time, and so the digest


def check_publishable(job: Job) -> None:
    """Runs for every app before any is pushed."""
    _place(job)
    find_program("oras")
    if job.sources.secrets:
        raise Guarded(
            f"{job.app.name} resolves {', '.join(job.sources.secrets)}, and a resolved secret is never published",
            hint="take the Secret out of the app, and let the cluster get it another way",
        )


def publish(job: Job) -> None:
    repository, tag = _place(job)
    goal = rendered_goal(job)
    refuse_hooks(goal, "a published app")
    objects = [*goal.shared, *goal.content.objects]
    if not objects and not job.app.allow_empty:
        raise Guarded(
            "the source holds no objects, so the controller would prune all", hint="if that is meant, add --allow-empty"
        )
    for obj in objects:
        if is_secret(obj) and obj["data"]:
            job.warn(f"{ref_of(obj)} is published as the source has it: whoever can pull the artifact can read it")
    with job.phase("publish"):
        digest = _push(job, f"{repository}:{tag}", _archive(objects))
    pointers = _for_flux if job.options.controller == "flux" else _for_argo_cd
    job.note(artifact=f"oci://{repository}@{digest}", objects=tuple(pointers(job, f"oci://{repository}", digest)))


def _place(job: Job) -> tuple[str, str]:
    match = _TARGET.fullmatch(job.options.target)
    if match is None:
        raise BadInput(f"{job.options.target} is not an OCI reference", hint="write it as oci://HOST/REPOSITORY:TAG")
    is_one_of_many = len(job.run.stack.listed) > 1
    below = [*filter(None, [job.entry.cluster_name]), job.app.name] if is_one_of_many else []
    return "/".join([match[1], *below]), match[2] or "latest"


def _archive(objects: Sequence[Object]) -> bytes:
    kustomization = {
        "apiVersion": "kustomize.config.k8s.io/v1beta1",
        "kind": "Kustomization",
        "resources": ["manifests.yaml"],
    }
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for name, text in {
            "kustomization.yaml": yaml_text(kustomization),
            "manifests.yaml": yaml_stream(objects),
        }.items():
            member = tarfile.TarInfo(name)
            member.size = len(content := text.encode())
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _push(job: Job, reference: str, archive: bytes) -> str:
    folder, (config_type, layer_type) = job.scratch(), _MEDIA_TYPES[job.options.controller]
    (folder / "app.tar.gz").write_bytes(archive)
    (folder / "config.json").write_text("{}")
    flags = ["--format=json", f"--annotation={_FIXED_DATE}", f"--config=config.json:{config_type}"]
    if LOOPBACK_REGISTRY.match(job.options.target):
        flags.append("--plain-http")
    argv = [find_program("oras"), "push", *flags, reference, f"app.tar.gz:{layer_type}"]
    pushed = capture(argv, env=caller_environment(), budget=job.budget, cwd=str(folder))
    if pushed.exit_code == 0:
        return str(msgspec.json.decode(pushed.stdout)["digest"])
    said = " ".join(pushed.stderr.split())
    if re.search(r"credential not found|[Uu]nauthorized|denied|\b40[13]\b", said):
        raise Unauthenticated(
            f"the registry refused the push: {said}", hint="log in with `oras login` or `docker login`"
        )
    raise EngineFailed(f"oras failed: {said}", hint="check the registry's address")


def _for_flux(job: Job, url: str, digest: str) -> list[Object]:
    metadata = {"name": job.app.name, "namespace": job.namespace}
    insecure = {"insecure": True} if LOOPBACK_REGISTRY.match(url) else {}
    account = {"serviceAccountName": job.app.service_account} if job.app.service_account else {}
    source = {"interval": "10m", "url": url, "ref": {"digest": digest}, **insecure}
    applier = {
        "interval": "10m",
        "sourceRef": {"kind": "OCIRepository", "name": job.app.name},
        "path": "./",
        "prune": True,
        "wait": job.app.wait,
        **account,
    }
    return [
        {"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository", "metadata": metadata, "spec": source},
        {
            "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
            "kind": "Kustomization",
            "metadata": metadata,
            "spec": applier,
        },
    ]


def _for_argo_cd(job: Job, url: str, digest: str) -> list[Object]:
    spec = {
        "project": "default",
        "source": {"repoURL": url, "targetRevision": digest, "path": "."},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": job.namespace},
        "syncPolicy": {"automated": {"prune": True}, "syncOptions": ["ServerSideApply=true"]},
    }
    metadata = {"name": job.app.name, "namespace": "argocd"}
    return [{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}]
