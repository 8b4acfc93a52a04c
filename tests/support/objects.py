"""Builders of small Kubernetes objects, as plain dicts.

Each takes `namespace`, `labels`, `annotations` or any other metadata field as a keyword. A workload's `image`
tells the simulated node what to do, and its `spec`, `pod` and `container` are laid over those parts.
"""

import json

import yaml


def configmap(name="settings", data=None, **meta):
    return _object("v1", "ConfigMap", name, meta, data={"key": "value"} if data is None else data)


def secret(name="credentials", data=None, **meta):
    return _object("v1", "Secret", name, meta, stringData={"password": "not-a-real-one"} if data is None else data)


def namespace(name, **meta):
    return _object("v1", "Namespace", name, meta)


def service(name="web", *, type="ClusterIP", port=80, spec=None, **meta):
    base = {"type": type, "selector": {"app": name}, "ports": [{"name": "http", "port": port}]}
    return _object("v1", "Service", name, meta, spec=base | (spec or {}))


def pvc(name="data", *, size="1Gi", storage_class=None, **meta):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    chosen = {} if storage_class is None else {"storageClassName": storage_class}
    return _object("v1", "PersistentVolumeClaim", name, meta, spec=spec | chosen)


def pod(name="solo", image="ok", *, spec=None, container=None, **meta):
    return _object("v1", "Pod", name, meta, spec=_template(name, image, spec, container)["spec"])


def deployment(name="web", image="ok", *, replicas=1, spec=None, pod=None, container=None, **meta):
    """With `replicas=None` the field is left out."""
    base = {"selector": {"matchLabels": {"app": name}}, "template": _template(name, image, pod, container)}
    count = {} if replicas is None else {"replicas": replicas}
    return _object("apps/v1", "Deployment", name, meta, spec=base | count | (spec or {}))


def statefulset(name="db", image="ok", *, spec=None, **options):
    return deployment(name, image, spec={"serviceName": name, **(spec or {})}, **options) | {"kind": "StatefulSet"}


def job(name="task", image="ok", *, spec=None, pod=None, container=None, **meta):
    template = _template(name, image, {"restartPolicy": "Never", **(pod or {})}, container)
    return _object("batch/v1", "Job", name, meta, spec={"backoffLimit": 0, "template": template, **(spec or {})})


def crd(group, kind="Widget", *, scope="Namespaced", properties=None, **meta):
    """Its resources' `spec` holds anything, unless given `properties`. Put the test's namespace in the group."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    fields = {"spec": {"type": "object", "properties": properties} if properties else anything, "status": anything}
    schema = {"openAPIV3Schema": {"type": "object", "properties": fields}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    plural = f"{kind.lower()}s"
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]}
    return _object("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", meta, spec=spec)


def custom_resource(definition, name="sample", spec=None, **meta):
    group, kind = definition["spec"]["group"], definition["spec"]["names"]["kind"]
    return _object(f"{group}/v1", kind, name, meta, spec=spec or {})


def service_account(name, namespace, rules=None, *, also_in=()):
    """A list: the account, and a Role and RoleBinding in its namespace and each other. By default it may do all."""
    rbac = "rbac.authorization.k8s.io"
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}] if rules is None else rules
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    objects = [_object("v1", "ServiceAccount", name, {"namespace": namespace})]
    for place in (namespace, *also_in):
        objects.append(_object(f"{rbac}/v1", "Role", name, {"namespace": place}, rules=rules))
        objects.append(_object(f"{rbac}/v1", "RoleBinding", name, {"namespace": place}, **binding))
    return objects


def manifest(content):
    """YAML for an object or a list of them; text stays as it is. Every string is quoted, so no reader retypes one."""
    if isinstance(content, str):
        return content
    objects = [content] if isinstance(content, dict) else content
    return "".join(f"---\n{json.dumps(obj, indent=2, ensure_ascii=False)}\n" for obj in objects)


def chart(folder, templates, values=None, *, files=None, **fields):
    """Writes a chart and returns its folder.

    `templates` is a list of objects, or maps file names to text or objects; `files` does the same for paths
    such as crds/widget.yaml. Other keywords go into Chart.yaml.
    """
    templates = templates if isinstance(templates, dict) else {"objects.yaml": templates}
    contents = {
        "Chart.yaml": yaml.safe_dump({"apiVersion": "v2", "name": "sample", "version": "0.1.0", **fields}),
        "values.yaml": values or {},
        **{f"templates/{name}": content for name, content in templates.items()},
        **(files or {}),
    }
    for stale in folder.glob("templates/*"):
        stale.unlink()
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(manifest(content))
    return folder


def _object(api_version, kind, name, meta, **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **meta}, **body}


def _template(name, image, pod, container):
    image = image if "/" in image else f"example.test/{image}"
    containers = [{"name": "app", "image": image, **(container or {})}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **(pod or {})}}
