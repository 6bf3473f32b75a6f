version: "2"
linters:
  default: standard
  enable: [bodyclose, containedctx, copyloopvar, errorlint, forcetypeassert, gocritic, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam]
  settings:
    govet:
      disable: [composites] # Tests write small rows without field names.
    misspell:
      locale: UK
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist: [github.com/refold/refold/internal/dev/dbtest]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: unused-parameter
        - name: var-naming
        - name: receiver-naming
        - name: empty-block
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
