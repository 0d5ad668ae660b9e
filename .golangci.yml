version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # The rooms of docs/architecture.md.
    depguard:
      rules:
        raft:
          files: ["!**/internal/eventlog/**"]
          deny:
            - { pkg: github.com/hashicorp/raft, desc: only internal/eventlog knows of Raft }
        transitions:
          files: ["!**/fsm/**"]
          deny:
            - { pkg: github.com/looplab/fsm, desc: only fsm knows of this library }
        pure:
          files: ["**/fsm/*.go", "**/internal/keeper/plan/*.go", "!$test"]
          deny:
            - { pkg: os, desc: the rules do no I/O }
            - { pkg: math/rand, desc: the rules are deterministic }
        router:
          files: ["**/router/*.go", "!$test"]
          deny:
            - { pkg: github.com/pgbaton/pgbaton/fsm, desc: the router works alone }
            - { pkg: github.com/pgbaton/pgbaton/proto, desc: the router works alone }
            - { pkg: github.com/pgbaton/pgbaton/internal, desc: the router works alone }
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableChecksOnMethods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
