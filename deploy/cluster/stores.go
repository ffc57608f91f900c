package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"millrace/examples"
	"millrace/internal/servers"
)

const (
	writeInterval = 50 * time.Millisecond

	lockWaitTimeout = 1205
	deadlock        = 1213
)

// stores are the servers that the fleet reads and writes.
type stores struct {
	mysql, redis *servers.Server
	kafka        *servers.Kafka
	root         *sql.DB
}

func startStores(ctx context.Context, dir string) (*stores, error) {
	s := &stores{}
	starting, ctx := errgroup.WithContext(ctx)
	starting.Go(func() (err error) {
		if s.mysql, err = servers.StartMySQL(ctx, servers.MySQLOptions{Dir: filepath.Join(dir, "mysql")}); err != nil {
			return err
		}
		if s.root, err = sql.Open("mysql", "root@tcp("+s.mysql.Addr+")/?multiStatements=true"); err != nil {
			return err
		}
		// A ROLLBACK must reach the connection whose transaction failed.
		s.root.SetMaxOpenConns(1)
		_, err = s.root.ExecContext(ctx, examples.AdInventorySchema+examples.AdInventorySeed)
		return err
	})
	starting.Go(func() (err error) {
		options := servers.KafkaOptions{Dir: filepath.Join(dir, "kafka")}
		if err = os.Mkdir(options.Dir, 0o700); err == nil {
			s.kafka, err = servers.StartKafka(ctx, options)
		}
		return err
	})
	starting.Go(func() (err error) {
		s.redis, err = servers.StartRedis(ctx, servers.RedisOptions{Dir: filepath.Join(dir, "redis")})
		return err
	})
	if err := starting.Wait(); err != nil {
		s.kill()
		return nil, err
	}
	return s, nil
}

// keepWriting plays the application, until ctx ends.
func (s *stores) keepWriting(ctx context.Context) error {
	for pause(ctx, writeInterval) {
		_, err := s.root.ExecContext(ctx, examples.AdInventoryTraffic)
		// The user's own transactions may be in the way.
		if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && (refusal.Number == deadlock || refusal.Number == lockWaitTimeout) {
			_, err = s.root.ExecContext(ctx, "ROLLBACK")
		}
		if err != nil {
			return fmt.Errorf("the background writes: %w", err)
		}
	}
	return nil
}

func (s *stores) kill() {
	if s.root != nil {
		_ = s.root.Close() // Its server goes next.
	}
	if s.kafka != nil {
		s.kafka.Kill()
	}
	for _, server := range []*servers.Server{s.mysql, s.redis} {
		if server != nil {
			server.Kill()
		}
	}
}
