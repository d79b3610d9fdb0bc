version: "2"

run:
  allow-parallel-runners: true
  build-tags: [bench, cluster, release]

linters:
  default: standard
  enable:
    - depguard
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(.*\.Close|fmt\.Fprint(f|ln)?)` is not checked'
  settings:
    depguard:
      rules:
        licences:
          list-mode: lax
          allow:
            - github.com/hashicorp/nomad/api
            - github.com/hashicorp/consul/api
          deny:
            - { pkg: github.com/hashicorp/nomad, desc: &licence only the api module is open source }
            - { pkg: github.com/hashicorp/consul, desc: *licence }
        api:
          files: ["${base-path}/api/*.go", "!$test"]
          deny:
            - { pkg: github.com/bivyfn/bivy, desc: api imports nothing of ours }
        # Only the wiring may import a role, so no role reaches another, even through a third package.
        roles:
          files:
            - $all
            - "!$test"
            - "!${base-path}/internal/server/**"
            - "!${base-path}/internal/command/**"
            - "!${base-path}/internal/trigger/**"
            - "!${base-path}/cmd/**"
            - "!${base-path}/e2e/**"
          deny:
            - { pkg: github.com/bivyfn/bivy/internal/apiserver$, desc: &role "roles never import one another; internal/server connects them" }
            - { pkg: github.com/bivyfn/bivy/router$, desc: *role }
            - { pkg: github.com/bivyfn/bivy/scheduler$, desc: *role }
            - { pkg: github.com/bivyfn/bivy/builder$, desc: *role }
            - { pkg: github.com/bivyfn/bivy/internal/trigger, desc: *role }
            - { pkg: github.com/bivyfn/bivy/internal/worker$, desc: *role }
        # The packages of the triggers role may import one another, so they have a rule of their own.
        triggers:
          files: ["${base-path}/internal/trigger/**", "!$test"]
          deny:
            - { pkg: github.com/bivyfn/bivy/internal/apiserver$, desc: *role }
            - { pkg: github.com/bivyfn/bivy/router$, desc: *role }
            - { pkg: github.com/bivyfn/bivy/scheduler$, desc: *role }
            - { pkg: github.com/bivyfn/bivy/builder$, desc: *role }
            - { pkg: github.com/bivyfn/bivy/internal/worker$, desc: *role }
        brokers:
          files: ["${base-path}/internal/trigger/*.go", "${base-path}/internal/trigger/{broker,queue,timer,watch}/*.go", "!$test"]
          deny:
            - { pkg: github.com/nats-io, desc: &broker only a broker's own package knows which broker it is }
            - { pkg: github.com/bivyfn/bivy/internal/trigger/natsconn, desc: *broker }
            - { pkg: github.com/bivyfn/bivy/internal/trigger/broker/, desc: *broker }

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
