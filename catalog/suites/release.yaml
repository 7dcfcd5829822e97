name: release
description: The built-in tests, as the gate of a Ray release.

params:
  ray_version: ""          # goes to all; --set also takes any param of theirs
max_parallel: 1            # they measure speed, and most of them share the worker's machine

tests:                     # the shortest first
  - serve-scale
  - many-actors
  - serve-upgrade
  - serve-autoscale
  - serve-stream
  - serve-faults
  - serve-chaos
  - serve-soak
