package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"millrace/bench/internal/meter"
	"millrace/client"
	"millrace/internal/servers"
)

const topologyText = `version: 1
name: bench
connections:
  shop: {type: mysql, url: "mysql://millrace:millrace@%s/shop", server_id: %d}
  out: {%s}
views: {answer: %q}
sinks: {kept: {from: answer, to: out, %s}}
`

func (r *race) topology(e *entry) string {
	var connection, sink string
	switch out := e.output.(type) {
	case *redisOutput:
		connection, sink = fmt.Sprintf(`type: redis, url: "redis://%s/0"`, out.server.Addr), fmt.Sprintf(`key: "%s{%s}"`, keyPrefix, r.key)
	case lakeOutput:
		connection, sink = `type: iceberg, url: "sqlite:lake/catalog.db", warehouse: lake`, "table: shop.orders, commit: 5s"
	case *topicOutput:
		connection, sink = fmt.Sprintf("type: kafka, brokers: [%q]", out.broker), "format: debezium, topic: "+out.name
	}
	return fmt.Sprintf(topologyText, r.shop.Server.Addr, e.serverID, connection, r.view, sink)
}

func (s settings) millraceFlags(w workload, profile string) []string {
	flags := []string{"--memory", fmt.Sprint(s.budgetMiB(w), "MiB")}
	if s.profiles != "" {
		flags = append(flags, "--cpu-profile", filepath.Join(s.profiles, profile+".prof"))
	}
	return flags
}

func (r *race) startMillrace(_ context.Context, e *entry) (began time.Time, _ error) {
	file := filepath.Join(e.dir, "bench.yaml")
	addr, err := servers.FreeAddr()
	if err = errors.Join(err, os.WriteFile(file, []byte(r.topology(e)), 0o600)); err != nil {
		return began, err
	}
	e.settled = func(ctx context.Context) error {
		worker, err := client.New("http://"+addr, client.Options{})
		if err != nil {
			return err
		}
		defer worker.Close()
		return worker.Catalog().Wait(ctx, "bench")
	}
	args := append([]string{"run", file, "--state", filepath.Join(e.dir, "state"), "--listen", addr}, r.millraceFlags(r.workload, r.name)...)
	began = time.Now()
	e.process, err = meter.Start(exec.Command(r.millrace, args...), e.dir)
	return began, err
}
