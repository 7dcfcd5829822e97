- name: DEFAULTS
  group: own
  team: core
  working_dir: work
  frequency: nightly
  cluster:
    byod:
      runtime_env: [WORD=a b=c]
    cluster_compute: head.yaml

- name: shape
  cluster:
    anyscale_sdk_2026: true
    cluster_compute: groups.yaml
    byod:
      runtime_env: {WORD: a b=c, RAYTEST_FAIL_ON_UNEXPECTED_WORKER_FAILURE: 1, RAYTEST_MAX_OBJ_STORE_UTIL_PERCENT: 100}
  run:
    timeout: 240
    wait_for_nodes: {num_nodes: 1}
    prepare: "false; echo prepared > note"
    script: python shape.py
    artifact_path: shape.txt
  smoke_test: {frequency: manual}
  variations:
    - __suffix__: aws

- name: long_running_own_ray
  alert: long_running_tests
  run: {timeout: 45, long_running: true, script: python own_ray.py}

- name: assumes
  cluster:
    byod:
      runtime_env: [RAYTEST_FAIL_ON_SPILLING=1]
  run: {timeout: 120, script: python assumes.py}

- name: "train_{{device}}"
  matrix:
    setup: {device: [gpu]}
  cluster: {cluster_compute: "{{device}}.yaml"}
  run: {timeout: 60, script: python shape.py}
