# What a worker needs in the namespace of its tests, to run them on a kuberay cluster.
# Installing the operator needs far more: a cluster's administrator.
apiVersion: v1
kind: ServiceAccount
metadata: {name: longhaul}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: longhaul}
rules:
  - {apiGroups: [ray.io], resources: [rayservices, rayclusters], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [create, get, list, delete]}
  # A patch moves the expiry of an open-ended run or of a kept cluster.
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # For the faults of `chaos`, a victim's processes and Ray's log files, to copy longhaul into a load's pod, and to read its journal.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # For the fault `partition`.
  - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
  # For a worker outside the cluster.
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  # For a load on pods with a header from the environment, a cluster with a token, and a manifest's Secrets.
  - {apiGroups: [""], resources: [secrets], verbs: [create, get, list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: longhaul}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: longhaul}
subjects: [{kind: ServiceAccount, name: longhaul}]
