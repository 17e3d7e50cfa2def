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
        agent:
          # The agent is copied into every pod, so its size is start-up time.
          files:
            - "**/cmd/agent/**"
            - "**/internal/{agent,agentapi,capture,execution,files,identity,install,podlayout,probe,process,spool,streamapi,version}/**"
            - "!$test"
          deny:
            - {pkg: k8s.io, desc: the agent imports nothing of Kubernetes}
            - {pkg: sigs.k8s.io, desc: the agent imports nothing of Kubernetes}
            - {pkg: github.com/commandrun/commandrun/api, desc: it imports k8s.io}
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
