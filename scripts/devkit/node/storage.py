"""A provisioner of volumes that hold nothing, so that claims on the sandbox's storage classes get bound."""

from devkit.api import Api, Object
from devkit.controlplane import PROVISIONER


def provision(api: Api, claim: Object) -> None:
    meta, spec = claim["metadata"], claim["spec"]
    # The volume controller adds this annotation when it is time: for a late class, once a pod needs the claim.
    asked = meta.get("annotations", {}).get("volume.kubernetes.io/storage-provisioner") == PROVISIONER
    if not asked or spec.get("volumeName") or "deletionTimestamp" in meta:
        return
    name = f"pvc-{meta['uid']}"
    volume = {
        "capacity": {"storage": spec["resources"]["requests"]["storage"]},
        **{key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode")},
        "claimRef": {"apiVersion": "v1", "kind": claim["kind"], **{k: meta[k] for k in ("namespace", "name", "uid")}},
        "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": "sandbox.kappwrap.dev", "volumeHandle": name},
    }
    metadata = {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}}
    api.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": volume})


def reclaim(api: Api, volume: Object) -> None:
    meta = volume["metadata"]
    is_ours = meta.get("annotations", {}).get("pv.kubernetes.io/provisioned-by") == PROVISIONER
    is_spent = volume["status"]["phase"] == "Released" and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    if is_ours and is_spent and "deletionTimestamp" not in meta:
        api.delete("v1", "PersistentVolume", meta["name"])
