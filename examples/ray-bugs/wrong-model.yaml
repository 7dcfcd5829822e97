# https://github.com/ray-project/ray/issues/56633
description: A batched, multiplexed deployment answers with the model that was asked for.
params:
  ray_version: 2.39.0
under_test: [ray_version]

cluster:
  local: {ray_version: "${{ ray_version }}"}

steps:
  - serve: {config: apps/models.yaml}
  - id: english
    check: {url: /, headers: {serve_multiplexed_model_id: english}, body: english}
  - id: french
    check: {url: /, headers: {serve_multiplexed_model_id: french}, body: french}
