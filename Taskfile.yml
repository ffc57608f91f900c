version: "3"

# Only release passes a compiler flag such as -race or -trimpath: each set of flags compiles every
# dependency again, and iceberg-go alone takes five CPU-minutes.

env:
  # With cgo, Pebble takes its memory from the C allocator, which keeps what each thread has freed.
  CGO_ENABLED: "0"

vars:
  WITH: python3 tools/install.py
  TAGS: servers,killpoints

tasks:
  default:
    silent: true
    cmd: ./task --list

  build:
    desc: Build bin/millrace
    cmd: go build -o bin/millrace ./cmd/millrace

  demo:
    desc: Open the console on a live example, with a real MySQL and Redis
    deps: [build]
    interactive: true
    cmd: "{{.WITH}} mysql-8.4 redis -- bin/millrace demo {{.CLI_ARGS | default \"--console\"}}"

  example:articles:
    desc: Tour HBase rows in Elasticsearch, on real servers
    deps: [build]
    interactive: true
    cmds:
      - go build -o bin/stack ./internal/servers/stack
      - PATH="$PWD/bin:$PATH" {{.WITH}} hbase kafka elasticsearch redis -- bin/stack examples/articles/tour.sh {{.CLI_ARGS | default "--stay"}}

  cluster:
    desc: Run a fleet as local processes, on a real MySQL, Kafka and Redis
    deps: [build]
    interactive: true
    cmds:
      - go build -o bin/cluster ./deploy/cluster
      - "{{.WITH}} mysql-8.4 kafka redis -- bin/cluster bin/millrace"

  release:
    desc: Write archives for Linux and macOS, with checksums, to bin/release
    preconditions:
      - {sh: test -d .git, msg: "Go stamps a version only in a clone, not in a worktree or an export."}
    cmd: >-
      RELEASE="$(git describe --tags --always --dirty)" {{.WITH}} goreleaser --
      goreleaser release --config deploy/goreleaser.yaml --snapshot --clean --parallelism 1 --timeout 3h

  test:
    desc: Run all tests, the long ones at a smaller size, or those named after --
    env:
      RAPID_SEED: "1" # Property tests try other cases under another seed.
    # Each package runs servers beside its tests, hence -p; many tests wait for those, hence -parallel. Vetting is left to lint.
    cmd: >-
      {{.WITH}} mysql-8.4 mariadb redis kafka schema-registry elasticsearch opensearch hbase seaweedfs pyiceberg chdb openlineage openapi-validator promtool chromium
      helm kubernetes-validate compose goreleaser {{if eq OS "linux"}}systemd{{end}} --
      go test -tags {{.TAGS}} -p {{max 2 (div numCPU 2)}} -parallel {{add 1 numCPU}} -timeout 40m -vet off
      -short={{not .FULL}} {{.CLI_ARGS | default "./..."}}

  test:full:
    desc: Run the same with the long tests at full size
    cmds:
      - {task: test, vars: {FULL: true}}

  test:readers:
    desc: Read every kind of Iceberg table with real Spark and Trino; -run may follow --
    cmd: >-
      {{.WITH}} mysql-8.4 redis seaweedfs pyiceberg pyspark spark-jars trino java-25 --
      go test -tags {{.TAGS}},readers -p 1 -timeout 30m -vet off -v -run '^TestReader' {{.CLI_ARGS}} ./connectors/iceberg ./e2e

  test:flink:
    desc: Run and plan exported scripts on a real Flink; -run may follow --
    # Flink CDC cannot read MySQL 8.4.
    cmd: >-
      {{.WITH}} mysql-8.0 redis kafka flink --
      go test -tags {{.TAGS}},flink -p 1 -timeout 20m -vet off -v -run '^TestFlink' {{.CLI_ARGS}} ./topology/flink ./e2e

  test:mysql:
    desc: Run the MySQL source's tests on 5.7, 8.0 and 9
    cmds:
      - for: [mysql-5.7, mysql-8.0, mysql-9]
        cmd: "{{.WITH}} {{.ITEM}} -- go test -tags {{.TAGS}} -count 1 -vet off -run 'GTID|ServerEvents|Replicas/MySQL' {{.CLI_ARGS}} ./connectors/mysql"

  test:limits:
    desc: Run huge transactions, fan-outs, values and state within 1 GiB; needs 30 GB of disk; -run may follow --
    cmd: >-
      {{.WITH}} mysql-8.4 redis --
      go test -C e2e -tags {{.TAGS}},limits -timeout 0 -vet off -v -run '^TestLimit' {{.CLI_ARGS}}

  soak:
    desc: An hour of writes, DDL, kills and outages; -seed, -soak and -faults follow --
    cmd: >-
      {{.WITH}} mysql-8.4 redis kafka elasticsearch hbase seaweedfs pyiceberg --
      go test -C e2e -tags {{.TAGS}} -timeout 0 -vet off -v -run '^TestSoak$' -soak 1h -faults 500 {{.CLI_ARGS}}

  differential:
    desc: Compare 5,000 generated views with MySQL; -seed and -views follow --
    cmd: >-
      {{.WITH}} mysql-8.4 --
      go test -C e2e/differential -tags {{.TAGS}} -timeout 0 -vet off -views 5000 {{.CLI_ARGS}}

  lint:
    desc: Lint all code, or the Go packages named after --
    env:
      # Cached findings name files by full path, so two checkouts cannot share them.
      GOLANGCI_LINT_CACHE: "{{.ROOT_DIR}}/bin/lint-cache"
    cmds:
      - "{{.WITH}} ruff -- ruff check --config tools/ruff.toml"
      - "{{.WITH}} ruff -- ruff format --config tools/ruff.toml --diff --quiet"
      # golangci-lint has vet's checks, and `go vet` would analyse every dependency again.
      - go build -tags {{.TAGS}},readers,limits,flink ./...
      - '{{.WITH}} golangci-lint -- golangci-lint run --build-tags {{.TAGS}},readers,limits,flink {{.CLI_ARGS | default "./..."}}'

  fuzz:
    desc: Run each fuzz target for FUZZTIME (default 30s)
    silent: true
    cmd: |
      for file in $(grep -rl --include='*_test.go' '^func Fuzz' .); do
        for target in $(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' "$file"); do
          echo "$target in $file"
          {{.WITH}} mysql-8.4 redis kafka pyiceberg -- go test -tags {{.TAGS}} -run '^$' \
            -fuzz "^$target\$" -fuzztime {{.FUZZTIME | default "30s"}} "$(dirname "$file")"
        done
      done

  bench:peers:
    desc: Race Flink and Debezium, check the speed targets and rewrite docs/peers.md; flags given after -- replace -docs
    aliases: [bench]
    deps: [build]
    cmds:
      - go build -o bin/bench-peers ./bench/peers
      - '{{.WITH}} mysql-8.0 redis kafka chdb flink debezium -- bin/bench-peers {{.CLI_ARGS | default "-docs docs"}}'

  bench:fleet:
    desc: Measure shards, idle topologies and take-overs on a real Kafka; flags follow --
    deps: [build]
    cmds:
      - go build -o bin/bench-fleet ./bench/fleet
      - "{{.WITH}} mysql-8.4 redis kafka -- bin/bench-fleet {{.CLI_ARGS}}"

  bench:index:
    desc: Measure the index path against bare clients of HBase and Elasticsearch; flags follow --
    deps: [build]
    cmds:
      - go build -o bin/bench-index ./bench/index
      - "{{.WITH}} hbase kafka elasticsearch redis -- bin/bench-index {{.CLI_ARGS}}"

  bench:lake:
    desc: Measure an Iceberg table's writer and readers after 2,000 commits; flags follow --
    cmds:
      - go build -o bin/bench-lake ./bench/lake
      - "{{.WITH}} pyiceberg chdb -- bin/bench-lake {{.CLI_ARGS}}"

  bench:catalog:
    desc: Measure search, lineage and the overview at two sizes of catalog; flags follow --
    deps: [build]
    cmds:
      - go build -o bin/bench-catalog ./bench/catalog
      - "{{.WITH}} mysql-8.4 -- bin/bench-catalog {{.CLI_ARGS}}"

  bench:patrol:
    desc: Check and measure a patrol of planted faults at two sizes of catalog; flags follow --
    cmds:
      - go build -o bin/bench-patrol ./bench/patrol
      - "{{.WITH}} mysql-8.4 -- bin/bench-patrol {{.CLI_ARGS}}"
