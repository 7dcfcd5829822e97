params:
  tasks: 2000

cluster:
  local: {cpus: 2}

steps:
  - id: squares
    job:
      run: python squares.py ${{ tasks }}
      working_dir: .

gates:
  - squares.wrong == 0
  - squares.tasks_per_s > 20
