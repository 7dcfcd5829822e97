# The worker on Kubernetes. See docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, rbac.yaml, worker.yaml]

configMapGenerator:
  - name: longhaul
    namespace: longhaul
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - RESULTS=s3://longhaul/results

# The worker's account is in its own namespace, and has rights only in that of the tests.
patches:
  - target: {kind: ServiceAccount}
    patch: |
      - {op: add, path: /metadata/namespace, value: longhaul}
  - target: {kind: RoleBinding}
    patch: |
      - {op: add, path: /metadata/namespace, value: longhaul-tests}
      - {op: add, path: /subjects/0/namespace, value: longhaul}
  # A pod needs no port-forward, and the built-in tests no Secret.
  - target: {kind: Role}
    patch: |
      - {op: add, path: /metadata/namespace, value: longhaul-tests}
      - {op: test, path: /rules/9/resources/0, value: secrets}
      - {op: remove, path: /rules/9}
      - {op: test, path: /rules/8/resources/0, value: pods/portforward}
      - {op: remove, path: /rules/8}
