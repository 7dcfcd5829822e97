name: soak

on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  soak:
    runs-on: self-hosted
    timeout-minutes: 300
    env:
      RUN_ID: soak-${{ github.run_id }}
      DURATION: 4h
    steps:
      - uses: actions/checkout@v4
      - run: longhaul run serve-test.yaml --set duration="$DURATION" --id "$RUN_ID" --retry-infra
      - if: cancelled()
        run: longhaul cancel "$RUN_ID"
      - if: always()
        run: longhaul report "$RUN_ID" --format markdown >> "$GITHUB_STEP_SUMMARY"
