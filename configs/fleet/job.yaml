# Deploys a fleet in two shards. Each pod reads its clusters' kubeconfig Secrets with its own credentials.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [eu-kubeconfig, asia-kubeconfig], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleet}
subjects:
  - {kind: ServiceAccount, name: fleet}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fleet
data:
  kappwrap.yaml: |
    version: 1
    name: fleet
    clusters:
      eu: {kubeconfigSecret: eu-kubeconfig}
      asia: {kubeconfigSecret: asia-kubeconfig}
    apps:
      banner:
        engine: kubectl
        manifests:
          - {apiVersion: v1, kind: ConfigMap, metadata: {name: banner}, data: {text: hello}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: fleet
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 2
  template:
    spec:
      serviceAccountName: fleet
      restartPolicy: Never
      containers:
        - name: kappwrap
          image: registry.example/kappwrap:1 # your image, with kappwrap and the engines
          command: [kappwrap, deploy, -c, /fleet/kappwrap.yaml, --shard, $(JOB_COMPLETION_INDEX)/2]
          volumeMounts:
            - {name: fleet, mountPath: /fleet}
      volumes:
        - name: fleet
          configMap: {name: fleet}
