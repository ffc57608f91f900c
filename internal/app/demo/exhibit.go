package demo

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"millrace/catalog/console"
	"millrace/client"
)

const mirror = `version: 1
name: ads-mirror
owner: data-platform

sinks:
  ods: {from: "ads.*", to: lake, table: "ods.{table}", commit: 5s}
`

// exhibit gives the catalog something to show, and says where the console is.
func exhibit(ctx context.Context, p platform, stage stage, say narrator) error {
	if err := p.furnish(ctx); err != nil {
		return fmt.Errorf("set the console up: %w", err)
	}
	server := p.options.server()
	say.line("Five topologies follow %s, which is being written to, and one reports on made-up web requests in an embedded Kafka.", stage.terms().source)
	say.paragraph("The console is at %s", server)
	say.detail("A live report        %s/console/reports/web/traffic", server)
	say.detail("What the rules find  %s/console/findings", server)
	say.detail("A rename, half done  %s/console/datasets/%s/names", server, newName)
	say.line("Press \"Stop Redis\" there to see an alert and its diagnosis. It all stays live until Ctrl-C.")
	p.options.Open(server)
	return nil
}

// furnish leaves a rename where the table's writer has switched, and its reader has yet to.
func (p platform) furnish(ctx context.Context) error {
	if err := p.found(ctx); err != nil {
		return err
	}
	for _, version := range [][2]string{{p.inventory, ""}, {strings.Replace(p.inventory, "freshness: 10s", "freshness: 5s", 1), "Alert sooner"}, {mirror, ""}} {
		if err := p.apply(ctx, version[0], version[1]); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"alias", "add", newName, oldName}, {"rename", oldName, newName, p.file("bookings")},
		{"apply", p.file("bookings"), "--yes", "--note", "Use the new name"}, {"alias", "close", oldName}, {"wait", "ads-mirror"},
	} {
		if err := p.options.run(ctx, new(strings.Builder), args...); err != nil {
			return err
		}
	}
	if _, err := p.Compare(ctx, client.ComparisonRequest{Pair: client.Pair{A: "ads.advertisers", B: "lake.ods.advertisers"}}); err != nil {
		return err
	}
	_, err := p.Patrol(ctx)
	return err
}

// outage is the console's drill: a Redis that is stopped, and started again.
type outage struct {
	stage stage

	mu   sync.Mutex
	down bool
}

func (o *outage) Prompt() console.Prompt {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.down {
		return console.Prompt{Broken: true, Text: "Redis is stopped. It will come back empty, and be filled again.", Button: "Start Redis"}
	}
	return console.Prompt{Text: "Break something, to see an alert and its diagnosis.", Button: "Stop Redis"}
}

func (o *outage) Set(ctx context.Context, down bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case down && !o.down:
		o.stage.stopRedis()
	case !down && o.down:
		if err := o.stage.startRedis(ctx); err != nil {
			return err
		}
	}
	o.down = down
	return nil
}
