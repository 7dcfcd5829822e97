version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, unconvert, unparam, usestdlibvars]
  settings:
    # Imports point one way. Tests may import what they like.
    depguard:
      rules:
        # These helpers know nothing of the product.
        base:
          list-mode: lax
          files: ["${base-path}/internal/base/**", "!$test"]
          deny:
            - pkg: github.com/longhaul-tests/longhaul/
          allow:
            - github.com/longhaul-tests/longhaul/internal/base/
        # The record depends on nothing.
        result:
          list-mode: lax
          files: ["${base-path}/result/**", "!$test"]
          deny:
            - pkg: github.com/longhaul-tests/longhaul/
        # Whoever writes a kind of step links this, so it takes only what checks a config.
        step:
          list-mode: lax
          files: ["${base-path}/step/**", "!$test"]
          deny:
            - pkg: github.com/longhaul-tests/longhaul/
          allow:
            - github.com/longhaul-tests/longhaul/result
            - github.com/longhaul-tests/longhaul/internal/base/
            - github.com/longhaul-tests/longhaul/internal/protocol/verdict
            - github.com/longhaul-tests/longhaul/internal/load/assertion
            - github.com/longhaul-tests/longhaul/internal/load/tool
            - github.com/longhaul-tests/longhaul/internal/ray/serveconfig
        # What does the work does not know its callers.
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/longhaul-tests/longhaul/activities
            - pkg: github.com/longhaul-tests/longhaul/catalog
            - pkg: github.com/longhaul-tests/longhaul/child
            - pkg: github.com/longhaul-tests/longhaul/cli
            - pkg: github.com/longhaul-tests/longhaul/starter
            - pkg: github.com/longhaul-tests/longhaul/worker
            - pkg: github.com/longhaul-tests/longhaul/workflows
        # Each package is an adapter over internal/, and imports no other.
        activities:
          list-mode: lax
          files: ["${base-path}/activities/**", "!$test"]
          deny:
            - pkg: github.com/longhaul-tests/longhaul/activities
            - pkg: github.com/longhaul-tests/longhaul/child
            - pkg: github.com/longhaul-tests/longhaul/cli
            - pkg: github.com/longhaul-tests/longhaul/starter
            - pkg: github.com/longhaul-tests/longhaul/worker
            - pkg: github.com/longhaul-tests/longhaul/workflows
        # These call the work by name, through internal/protocol. A test of workflows checks what they link indirectly.
        callers:
          list-mode: lax
          files: ["${base-path}/workflows/**", "${base-path}/starter/**", "${base-path}/child/**", "!$test"]
          deny:
            - pkg: github.com/longhaul-tests/longhaul/activities
            - pkg: github.com/longhaul-tests/longhaul/cli
            - pkg: github.com/longhaul-tests/longhaul/worker
            - pkg: github.com/longhaul-tests/longhaul/internal/cluster
            - pkg: github.com/longhaul-tests/longhaul/internal/kube
            - pkg: github.com/longhaul-tests/longhaul/internal/load
            - pkg: github.com/longhaul-tests/longhaul/internal/machine
            - pkg: github.com/longhaul-tests/longhaul/internal/store
          allow:
            - github.com/longhaul-tests/longhaul/internal/load/tool
        # A team links the worker without the command.
        worker:
          list-mode: lax
          files: ["${base-path}/worker/**", "!$test"]
          deny:
            - pkg: github.com/longhaul-tests/longhaul/cli
    misspell:
      ignore-rules: [cancelled, cancelling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/longhaul-tests/longhaul]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
