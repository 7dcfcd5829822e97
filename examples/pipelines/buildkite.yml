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
    # A retried job keeps the build's id, so it joins the run that is going.
    command: >-
      exec longhaul run "$$SUITE" --id "bk-$$BUILDKITE_BUILD_ID" --retry-infra --cancel-on-term
      --results "$$RESULTS" --set ray_version="$$RAY_VERSION" --label build="$$BUILDKITE_BUILD_URL"
      --webhook-env SLACK_WEBHOOK_URL
    retry:
      automatic:
        - exit_status: -1 # The agent was lost.
          limit: 5
        - exit_status: [12, 13, 14, 15, 16, 17, 18, 19, 30, 31, 32, 33]
          limit: 2

  - label: Reports
    depends_on: release
    allow_dependency_failure: true
    command: |
      id="bk-$$BUILDKITE_BUILD_ID"
      longhaul report "$$id" --results "$$RESULTS" --output report.html
      longhaul report "$$id" --results "$$RESULTS" --output junit.xml
      longhaul report "$$id" --results "$$RESULTS" --output report.md
      buildkite-agent annotate --context longhaul < report.md
    artifact_paths: [report.html, junit.xml]
