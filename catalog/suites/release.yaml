name: release
description: The four built-in tests, as the gate of a Ray release.

params:
  ray_version: ""          # goes to all four; --set also takes any param of theirs
max_parallel: 1            # they measure speed, and three of them share the worker's machine

tests:                     # the shortest first
  - serve-scale
  - many-actors
  - serve-chaos
  - serve-soak
