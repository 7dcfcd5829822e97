version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nolintlint, unconvert, unparam, usestdlibvars]
  settings:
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
