# Copy this to .github/workflows/release-tests.yml. The runner needs longhaul on its PATH
# and credentials for the store. The tests themselves run on `longhaul worker`.
name: release tests

on:
  workflow_dispatch:
    inputs:
      ray_version:
        description: The Ray to judge
        required: true

permissions: {}

jobs:
  release:
    runs-on: self-hosted
    timeout-minutes: 2880
    env:
      TEMPORAL_ADDRESS: ${{ vars.TEMPORAL_ADDRESS }}
      RESULTS: ${{ vars.LONGHAUL_RESULTS }}
      SUITE: release
      RAY_VERSION: ${{ inputs.ray_version }}
      # A re-run of the job keeps run_id, so it joins the run that is going.
      RUN_ID: gh-${{ github.run_id }}
      BUILD_URL: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
    steps:
      - name: Run the tests, and again after an infrastructure error
        run: |
          : "${RAY_VERSION:?is empty, so another Ray would be tested}"
          for _ in 1 2 3; do
            code=0
            longhaul run "$SUITE" --id "$RUN_ID" --retry-infra --results "$RESULTS" \
              --set ray_version="$RAY_VERSION" --label build="$BUILD_URL" \
              --webhook-env SLACK_WEBHOOK_URL || code=$?
            case $code in
              1[2-9] | 3[0-3]) sleep "${PAUSE:-60}" ;;
              *) break ;;
            esac
          done
          exit "$code"

      # GitHub signals only the shell above, so its cancel button needs this step.
      - name: Cancel the run
        if: cancelled()
        run: longhaul cancel "$RUN_ID" --results "$RESULTS"

      # The runner empties RUNNER_TEMP for each job. Its workspace may hold an earlier build's reports.
      - name: Write the reports
        if: always()
        run: |
          longhaul report "$RUN_ID" --results "$RESULTS" --format markdown >> "$GITHUB_STEP_SUMMARY"
          longhaul report "$RUN_ID" --results "$RESULTS" --output "$RUNNER_TEMP/report.html"
          longhaul report "$RUN_ID" --results "$RESULTS" --output "$RUNNER_TEMP/junit.xml"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports-${{ github.run_attempt }}
          path: |
            ${{ runner.temp }}/report.html
            ${{ runner.temp }}/junit.xml
