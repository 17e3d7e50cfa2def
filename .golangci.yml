version: "2"

run:
  timeout: 20m
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - funlen
    - ginkgolinter
    - gocognit
    - gocritic
    - gosec
    - intrange
    - loggercheck
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # The four places where code runs share only internal/wire. Tests may cross these lines.
        pod:
          files: ["**/cmd/agent/**", "**/internal/pod/**", "!$test"]
          deny:
            # The agent is copied into every pod, so its size is start-up time.
            - {pkg: k8s.io, desc: the agent imports nothing of Kubernetes}
            - {pkg: sigs.k8s.io, desc: the agent imports nothing of Kubernetes}
            - {pkg: github.com/commandrun/commandrun/api, desc: it imports k8s.io}
            - &manager {pkg: github.com/commandrun/commandrun/internal/manager, desc: it runs in the manager}
            - &controllers {pkg: github.com/commandrun/commandrun/controllers, desc: it runs in the manager}
            - &caller {pkg: github.com/commandrun/commandrun/internal/caller, desc: it runs on the caller's machine}
            - &client {pkg: github.com/commandrun/commandrun/client, desc: it runs on the caller's machine}
        manager:
          files: ["**/cmd/manager/**", "**/controllers/**", "**/internal/manager/**", "!$test"]
          deny:
            - &pod {pkg: github.com/commandrun/commandrun/internal/pod, desc: it runs beside untrusted commands}
            - *caller
            - *client
        caller:
          files: ["**/cmd/kubectl-cmdrun/**", "**/client/**", "**/internal/caller/**", "!$test"]
          deny: [*manager, *controllers, *pod]
        wire:
          files: ["**/api/**", "**/internal/{wire,backoff,version}/**", "!$test"]
          deny: [*manager, *controllers, *pod, *caller, *client]
        reconcilers:
          files: ["**/controllers/*/**", "**/internal/manager/**", "!$test"]
          deny:
            - {pkg: github.com/commandrun/commandrun/controllers, desc: no part of the manager knows a controller}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(exec\.(Command|CommandContext|Cmd)|os\.StartProcess|(syscall|unix)\.(Exec|ForkExec|StartProcess))$
          msg: only internal/pod/process starts processes, since waiting for children has a single owner
    funlen:
      lines: 60
      statements: 40
    gocognit:
      min-complexity: 20
    gosec:
      excludes:
        - G104 # errcheck reports these.
        - G115 # Flags every integer conversion, bounded or not.
        - G304 # Opening the file that the caller names is the job.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      - path: ^internal/pod/process/
        linters: [forbidigo]
      - path: ^internal/pod/process/ # Running what the user names, through raw system calls, is its job.
        text: ^G(103|204|702|703)
      - path: (_test\.go$|^test/|^hack/)
        linters: [forbidigo, gosec]
      - path: _test\.go$
        linters: [funlen, gocognit]
      - path: _test\.go$ # Gomega's matchers close what they read.
        linters: [bodyclose]
        source: Expect\(
      - path: (_test\.go$|^test/)
        text: dot.imports

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/commandrun/commandrun]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
