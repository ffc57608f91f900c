package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"millrace/client"
	"millrace/examples"
)

// These write only to Iceberg, so they stay healthy while Redis is down.
const (
	bookings = `version: 1
name: bookings
owner: finance

views:
  by_advertiser: |
    SELECT a.id AS advertiser_id, a.name AS advertiser, COUNT(*) AS slots, SUM(s.booked) AS booked
    FROM ads.slots s
    JOIN ads.campaigns c ON c.id = s.campaign_id
    JOIN ads.advertisers a ON a.id = c.advertiser_id
    GROUP BY a.id, a.name

sinks:
  bookings_lake: {from: by_advertiser, to: lake, table: finance.bookings, commit: 5s}
`
	accounts = `version: 1
name: key-accounts
owner: ads-team

views:
  largest: SELECT advertiser_id, booked FROM lake.finance.bookings ORDER BY booked DESC LIMIT 3

sinks:
  accounts_lake: {from: largest, to: lake, table: ads.key_accounts, commit: 5s}
`
	promotion = `version: 1
name: spring-promo

views:
  spring: SELECT id, name FROM ads.campaigns WHERE name LIKE 'Spring%'

sinks:
  promo_lake: {from: spring, to: lake, table: promo.spring, commit: 5s}
`
)

// The demo renames a table that one team writes and another reads, and retires one that has no owner.
const (
	oldName, newName = "lake.finance.bookings", "lake.finance.revenue"
	forgotten        = "lake.promo.spring"
)

var (
	grants = map[string][]client.Grant{
		"ads":   {{Team: "ads-team", Access: client.Read}, {Team: "finance", Access: client.Read}, {Team: "data-platform", Access: client.Read}},
		"bus":   {{Team: "ads-team", Access: client.Read}},
		"cache": {{Team: "ads-team", Access: client.Write}},
		"lake":  {{Team: "ads-team", Access: client.Write}, {Team: "finance", Access: client.Write}, {Team: "data-platform", Access: client.Write}},
	}
	annotations = map[string][]client.Annotation{
		"ads.advertisers": {
			{Owner: new("ads-team"), Description: new("Who buys ads. Sole traders go by their own names.")},
			{Column: "name", Description: new("As on invoices."), Tags: &[]string{client.Personal}},
		},
		"ads.campaigns": {
			{Owner: new("ads-team"), Description: new("An advertiser's campaigns. Only live ones are served.")},
		},
		"ads.slots": {
			{Owner: new("ads-team"), Description: new("Places for ads, and how much of each is sold."), Tags: &[]string{"revenue"}},
			{Column: "capacity", Description: new("Impressions that can be sold.")},
			{Column: "booked", Description: new("Impressions that have been sold.")},
		},
		"bus.requests": {{Owner: new("ads-team"), Description: new("Requests to the web site.")}},
	}
)

// platform is the catalog with several teams in it, set up through its API.
type platform struct {
	client.Catalog
	dir     string
	options Options
	// inventory is the example as a catalog takes it, with its connections.
	inventory string
	broker    string
}

// applicable makes the example fit for a catalog, which takes no password and no relative path.
func applicable(example, dir string) (string, error) {
	const password = "example"
	passwordFile := filepath.Join(dir, "password")
	example, _, _ = strings.Cut(example, "\ntests:")
	lines := strings.Split(example, "\n")
	for i, line := range lines {
		if field, address, found := strings.Cut(line, "mysql://cdc:"+password); found {
			lines[i] = field + strconv.Quote("mysql://cdc:${file:"+passwordFile+"}"+address)
		}
	}
	return strings.NewReplacer(
		"sqlite:lake/catalog.db", strconv.Quote("sqlite:"+filepath.Join(dir, "lake", "catalog.db")),
		"warehouse: lake", "warehouse: "+strconv.Quote(filepath.Join(dir, "lake")),
		"commit: 1m", "commit: 5s",
	).Replace(strings.Join(lines, "\n")), os.WriteFile(passwordFile, []byte(password), 0o600)
}

func (p platform) apply(ctx context.Context, text, note string) error {
	plan, err := p.Apply(ctx, client.Application{Text: text, Consent: client.Consent{Note: note}})
	if err == nil && len(plan.Mistakes) > 0 {
		err = fmt.Errorf("line %d: %s", plan.Mistakes[0].Line, plan.Mistakes[0].Message)
	}
	return err
}

func (p platform) file(topology string) string { return filepath.Join(p.dir, topology+".yaml") }

// found registers the teams and connections, and returns once the topologies of the rules, the rename and the report are loaded.
func (p platform) found(ctx context.Context) error {
	for _, grant := range grants["ads"] {
		if _, err := p.PutTeam(ctx, client.Team{Name: grant.Team}); err != nil {
			return err
		}
	}
	_, connections, _ := strings.Cut(p.inventory, "\nconnections:")
	connections, _, _ = strings.Cut(connections, "\nviews:")
	if err := p.apply(ctx, "version: 1\nconnections:"+connections, ""); err != nil {
		return err
	}
	web, _, _ := strings.Cut(withFallbacks(examples.TrafficTopology, exampleKafka, p.broker), "\ntests:")
	for _, t := range [][2]string{{"web", web + "\nowner: ads-team\n"}, {"bookings", bookings}, {"spring-promo", promotion}, {"key-accounts", accounts}} {
		if err := os.WriteFile(p.file(t[0]), []byte(t[1]), 0o600); err != nil {
			return err
		}
		if err := p.apply(ctx, t[1], ""); err != nil {
			return err
		}
		if err := p.options.run(ctx, new(strings.Builder), "wait", t[0]); err != nil {
			return err
		}
	}
	return p.describe(ctx)
}

func (p platform) describe(ctx context.Context) error {
	for connection, teams := range grants {
		for _, grant := range teams {
			if _, err := p.Grant(ctx, connection, grant); err != nil {
				return err
			}
		}
	}
	for _, connection := range []string{"ads", "lake"} {
		if _, err := p.Discover(ctx, connection); err != nil {
			return err
		}
	}
	for dataset, changes := range annotations {
		for _, change := range changes {
			if _, err := p.Annotate(ctx, dataset, change); err != nil {
				return err
			}
		}
	}
	_, err := p.Clear(ctx, client.Clearance{Dataset: "lake.*", Reason: "Only the three teams can read the lake."})
	return err
}
