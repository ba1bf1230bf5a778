version: "2"

run:
  tests: true
  build-tags: [cdkapp, cdkhandler, helmcommand, policies, release, statemachine, upgrade]
  allow-parallel-runners: true

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errcheck
    - errorlint
    - govet
    - ineffassign
    - nolintlint
    - staticcheck
    - unconvert
    - unused
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point one way: pkg > caller > engine > source > state > kube.
    depguard:
      rules:
        below-pkg:
          list-mode: lax
          files: ["**/internal/caller/**", "**/internal/engine/**", "**/internal/source/**", "**/internal/state/**", "**/internal/kube/**"]
          allow:
            - github.com/eksapply/eksapply/pkg/object
          deny:
            - {pkg: github.com/eksapply/eksapply/pkg, desc: imports point down}
        below-caller:
          list-mode: lax
          files: ["**/internal/engine/**", "**/internal/source/**", "**/internal/state/**", "**/internal/kube/**"]
          deny:
            - {pkg: github.com/eksapply/eksapply/internal/caller, desc: imports point down}
        below-engine:
          list-mode: lax
          files: ["**/internal/source/**", "**/internal/state/**", "**/internal/kube/**"]
          deny:
            - {pkg: github.com/eksapply/eksapply/internal/engine, desc: imports point down}
        below-source:
          list-mode: lax
          files: ["**/internal/state/**", "**/internal/kube/**"]
          deny:
            - {pkg: github.com/eksapply/eksapply/internal/source, desc: imports point down}
        below-state:
          list-mode: lax
          files: ["**/internal/kube/**"]
          deny:
            - {pkg: github.com/eksapply/eksapply/internal/state, desc: imports point down}
        engine:
          list-mode: lax
          files: ["**/internal/engine/**"]
          allow:
            - github.com/eksapply/eksapply/internal/source/bundle$
            - github.com/eksapply/eksapply/internal/source/rendering$
          deny:
            - {pkg: github.com/eksapply/eksapply/internal/source, desc: the engine does not know where objects come from}
        shipped:
          list-mode: lax
          files: ["$all", "!$test", "!**/internal/testbed/**"]
          deny:
            - {pkg: github.com/eksapply/eksapply/internal/testbed, desc: the test bed is never shipped}
        helm-sdk:
          list-mode: lax
          files: ["$all", "!$test", "!**/render/helmworker/**", "!**/cmd/eksapply-helm/**"]
          allow:
            - helm.sh/helm/v4/pkg/chart/loader/archive$
            - helm.sh/helm/v4/pkg/ignore$
          deny:
            - {pkg: helm.sh/helm, desc: Helm's SDK triples the size of a program}
            - {pkg: github.com/eksapply/eksapply/internal/source/render/helmworker, desc: it links Helm's SDK}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
