// Package nexmark has the Nexmark queries for millrace and for Flink, their events, and their answers.
package nexmark

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"millrace/bench/internal/broker"
	"millrace/bench/internal/meter"
	"millrace/bench/internal/tally"
)

// topology ends with its sinks, one on each line and named as their queries.
//
//go:embed nexmark.yaml
var topology string

const sinksHeading = "\nsinks:\n"

// LakeQuery is the one that writes to Iceberg.
const LakeQuery = "q10"

func sinkName(line string) string {
	name, _, _ := strings.Cut(line, ":")
	return strings.TrimSpace(name)
}

// Queries names them all.
func Queries() (names []string) {
	_, sinks, _ := strings.Cut(topology, sinksHeading)
	for line := range strings.Lines(sinks) {
		names = append(names, sinkName(line))
	}
	return names
}

// topologyOf leaves out the other queries' sinks, so that their views are not computed.
func topologyOf(queries []string) string {
	head, sinks, _ := strings.Cut(topology, sinksHeading)
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(sinks)), func(line string) bool { return !slices.Contains(queries, sinkName(line)) })
	return head + sinksHeading + strings.Join(lines, "")
}

// Job is some queries, with a folder of their own.
type Job struct {
	Dir     string
	Broker  broker.Broker
	Queries []string
	// Prefix goes before a query's name in that of its topic.
	Prefix string
	// Binary is millrace, and Flags are for its run.
	Binary string
	Flags  []string
}

// Run has millrace take all that the topics hold. After a run on empty topics, every view is kept up change by change.
func (j Job) Run(ctx context.Context) (meter.Usage, error) {
	file := filepath.Join(j.Dir, "nexmark.yaml")
	if err := os.WriteFile(file, []byte(topologyOf(j.Queries)), 0o600); err != nil {
		return meter.Usage{}, err
	}
	cmd := exec.CommandContext(ctx, j.Binary, append([]string{"run", file, "--once", "--state", filepath.Join(j.Dir, "state")}, j.Flags...)...)
	cmd.Env = append(os.Environ(), "KAFKA="+string(j.Broker), "PREFIX="+j.Prefix, "AWS_EC2_METADATA_DISABLED=true")
	return meter.Run(cmd, j.Dir)
}

// Table is the folder of LakeQuery's result.
func (j Job) Table() string { return filepath.Join(j.Dir, "lake", "nexmark", LakeQuery) }

// Result reads a query's sink.
func (j Job) Result(ctx context.Context, query string) (tally.Tally, error) {
	if query == LakeQuery {
		return tally.FromLake(ctx, j.Table())
	}
	return j.Broker.Fold(ctx, j.Prefix+query)
}
