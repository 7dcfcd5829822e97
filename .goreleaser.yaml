# Builds the archives of a tag into dist/: goreleaser release --clean
version: 2
project_name: longhaul
builds:
  - main: ./cmd/longhaul
    # A static binary, because longhaul copies itself into the pods and nodes that send a load.
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    # Go takes the version from the tag by itself.
    ldflags: [-s -w]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - files: [LICENSE, README.md, CHANGELOG.md]
changelog:
  disable: true
release:
  disable: true
