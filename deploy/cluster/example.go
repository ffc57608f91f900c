package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"millrace/examples"
)

const (
	exampleName = "ad-fleet"
	// examplePassword is the one in ad-inventory's schema.
	examplePassword = "example"
	loadDeadline    = 3 * time.Minute
)

const connections = `version: 1
connections:
  ads:   {type: mysql, url: "mysql://cdc:${ADS_PASSWORD}@%s/ads"}
  cache: {type: redis, url: "redis://%s/0"}
  lake:  {type: iceberg, url: %q}
`

func (f *fleet) topologyFile() string { return filepath.Join(f.dir, exampleName+".yaml") }

func (f *fleet) loadExample(ctx context.Context, s *stores) error {
	lake := "sqlite:" + filepath.Join(f.dir, "lake", "catalog.db")
	if err := f.apply(ctx, filepath.Join(f.dir, "connections.yaml"), fmt.Sprintf(connections, s.mysql.Addr, s.redis.Addr, lake)); err != nil {
		return err
	}
	if err := f.apply(ctx, f.topologyFile(), examples.AdFleetTopology); err != nil {
		return err
	}
	// `wait` is refused until the workers have taken the topology up.
	for deadline := time.Now().Add(loadDeadline); ; {
		err := f.ask(ctx, "wait", exampleName, "--timeout", loadDeadline.String())
		if err == nil || time.Now().After(deadline) || !pause(ctx, time.Second) {
			return err
		}
	}
}

func (f *fleet) apply(ctx context.Context, file, text string) error {
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return err
	}
	return f.ask(ctx, "apply", file, "--yes")
}
