max_parallel: 1
tests:
  - test: ../script/script.yaml
    matrix: {tasks: [500, 2000]}
  - test: ../soak/soak.yaml
    params: {duration: 20s, round: 10s}
    stable: false               # reported, but does not block
