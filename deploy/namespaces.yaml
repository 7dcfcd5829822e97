# A test makes pods of its own choice. Beside the worker, one could mount its volume and its Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: longhaul
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: longhaul-tests
  # This keeps a test's manifest from reaching the node, and through it the worker.
  labels: {pod-security.kubernetes.io/enforce: baseline}
