description: The disk does not fill up while a command runs.
params:
  path: /tmp
  min_free_gb: 0.1
steps:
  - disk: ${{ path }}
  - parallel:
      - command: echo the work would be here
      - disk_watch:
          path: ${{ path }}
          samples: 3
          every: 100ms
gates:
  - disk_watch.least_free_gb > min_free_gb
