package demo

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/client"
)

// command shows a command and what it prints, as if the demo's folder were the current one.
func (t *tour) command(ctx context.Context, args ...string) error {
	var printed strings.Builder
	err := t.options.run(ctx, &printed, args...)
	shown := "$ millrace " + strings.Join(args, " ") + "\n" + printed.String()
	t.detail("%s", strings.ReplaceAll(shown, t.platform.dir+string(filepath.Separator), ""))
	return err
}

func (t *tour) commands(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if err := t.command(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

func (t *tour) report(ctx context.Context) error {
	t.paragraph("7. A live report on made-up web requests, in an embedded Kafka. A user with two devices counts once in all.")
	if err := t.platform.found(ctx); err != nil {
		return err
	}
	return t.command(ctx, "report", "web/traffic", "--step", "total", "--by", "device", "--measures", "requests,users,error_percent")
}

func (t *tour) rename(ctx context.Context) error {
	t.paragraph("8. Rename a table that one team writes and another reads, while both run.")
	reader, writer := t.platform.file("key-accounts"), t.platform.file("bookings")
	err := t.commands(ctx, []string{"alias", "add", newName, oldName}, []string{"rename", oldName, newName, reader, writer}, []string{"apply", reader, "--yes"})
	if err != nil {
		return err
	}
	t.detail("$ millrace apply bookings.yaml --yes    # likewise")
	if err := t.options.run(ctx, new(strings.Builder), "apply", writer, "--yes"); err != nil {
		return err
	}
	return t.command(ctx, "alias", "drop", oldName)
}

func (t *tour) patrol(ctx context.Context) error {
	t.paragraph("9. Rules find what needs looking after. Retiring a table stops its job, and can be undone for a week.")
	if err := t.awaitLineage(ctx); err != nil {
		return err
	}
	if _, err := t.platform.Patrol(ctx); err != nil {
		return err
	}
	return t.commands(ctx, []string{"findings"}, []string{"retire", forgotten, "--yes"})
}

// awaitLineage waits for the heartbeat that tells the catalog of the first topology, which runs from a file.
func (t *tour) awaitLineage(ctx context.Context) error {
	_, err := backoff.Retry(ctx, func() (client.Topology, error) {
		known, err := t.platform.Topology(ctx, t.job.Topology.Name)
		if err == nil && (known.Flow == nil || len(known.Flow.Nodes) == 0) {
			err = errors.New("the catalog does not know what the topology writes")
		}
		return known, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)))
	return err
}
