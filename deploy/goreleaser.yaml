version: 2
project_name: millrace
dist: bin/release

builds:
  - main: ./cmd/millrace
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
    env: [CGO_ENABLED=0]
    # Go itself stamps the version from the checkout's tag or commit, even if GOFLAGS says not to.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "946684800" # The same time as below.

# No owner, mode or time comes from the machine, so one commit always gives the same bytes.
archives:
  - formats: [tar.gz]
    name_template: "millrace_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    builds_info: {owner: root, group: root, mode: 0755}
    files:
      - src: README.md
        info: &text {owner: root, group: root, mode: 0644, mtime: "2000-01-01T00:00:00Z"}
      - {src: docs/*, info: *text}
      - {src: deploy/systemd/*, info: *text}
      - {src: deploy/prometheus/rules.yml, info: *text}
      - {src: deploy/grafana/millrace.json, info: *text}

checksum:
  name_template: SHA256SUMS

# goreleaser reads no tag in a clone that has no remote, so the task gives the name.
snapshot:
  version_template: "{{ .Env.RELEASE }}"
