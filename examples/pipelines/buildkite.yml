# Copy this to .buildkite/pipeline.yml, and give each build a RAY_VERSION. The agents need longhaul
# on their PATH and credentials for the store. The tests themselves run on `longhaul worker`.
env:
  TEMPORAL_ADDRESS: temporal.example.com:7233
  RESULTS: s3://release-results/longhaul
  SUITE: release

steps:
  - label: Release tests
    key: release
    timeout_in_minutes: 2880
    # A retried job keeps the build's id, so it joins the run that is going. An agent that is
    # stopped sends the same signal as the cancel button, so neither may cancel the run.
    command: |
      : "$${RAY_VERSION:?is not set, so another Ray would be tested}"
      id="bk-$$BUILDKITE_BUILD_ID"
      echo "The run outlives this job. To stop it: longhaul cancel $$id"
      exec longhaul run "$$SUITE" --id "$$id" --retry-infra --results "$$RESULTS" \
        --set ray_version="$$RAY_VERSION" --label build="$$BUILDKITE_BUILD_URL" --webhook-env SLACK_WEBHOOK_URL
    retry:
      automatic:
        - signal_reason: agent_stop
          limit: 5
        - exit_status: [-1, 143] # The agent was lost, or its machine is shutting down.
          signal_reason: none
          limit: 5
        - exit_status: [12, 13, 14, 15, 16, 17, 18, 19, 30, 31, 32, 33]
          limit: 2

  - label: Reports
    depends_on: release
    allow_dependency_failure: true
    command: |
      id="bk-$$BUILDKITE_BUILD_ID"
      rm -f report.html junit.xml report.md # An earlier build's must not be uploaded.
      longhaul report "$$id" --results "$$RESULTS" --output report.html
      longhaul report "$$id" --results "$$RESULTS" --output junit.xml
      longhaul report "$$id" --results "$$RESULTS" --output report.md
      buildkite-agent annotate --context longhaul < report.md
    artifact_paths: [report.html, junit.xml]
