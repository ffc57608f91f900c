package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	goredis "github.com/redis/go-redis/v9"

	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/workers/pipeline"
)

// The tour follows one slot, of the advertiser that the example's traffic leaves alone. Another
// of its slots is still in the view at the end.
const (
	followedSlot  = "1"
	remainingSlot = "101"
)

// change is one that the tour makes, for MySQL and for the feed.
type change struct {
	statement string
	edit      func(*tables) event
}

var (
	bookSlot = change{"UPDATE slots SET booked = booked + 25 WHERE id = 1", func(t *tables) event {
		return update("slots", t.slots, 1, func(s *slot) { s.Booked += 25 })
	}}
	renameAdvertiser = change{"UPDATE advertisers SET name = 'Mars Cheese' WHERE id = 1", func(t *tables) event {
		return update("advertisers", t.advertisers, 1, func(a *advertiser) { a.Name = "Mars Cheese" })
	}}
	pauseCampaign = change{"UPDATE campaigns SET status = 'paused' WHERE id = 1", func(t *tables) event {
		return update("campaigns", t.campaigns, 1, func(c *campaign) { c.Status = paused })
	}}
)

const resumeCampaign = "UPDATE campaigns SET status = 'live' WHERE id = 1"

const tourDeadline = 2 * time.Minute

// tour makes changes in the source, and tells what it then reads from the sinks.
type tour struct {
	narrator
	stage        stage
	topologyFile string
	runner       *app.Runner
	traffic      *traffic
	platform     platform
	options      Options

	job *app.Job
	// cache and lake are the job's two sinks.
	cache, lake pipeline.Sink
	session     session
	redis       *goredis.Client
}

func (t *tour) give(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, tourDeadline)
	defer cancel()
	source, err := app.ReadSource(ctx, t.topologyFile, nil)
	if err != nil {
		return err
	}
	if t.job, err = app.Prepare(ctx, source, app.Resources{Memory: t.options.Memory}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.job.Close()) }()
	t.cache, t.lake = t.job.Sinks[0], t.job.Sinks[1]
	t.redis = goredis.NewClient(&goredis.Options{Addr: t.stage.redisAddr()})
	defer func() { err = errors.Join(err, t.redis.Close()) }()

	err = t.stage.withSession(ctx, func(s session) error {
		t.session = s
		for _, step := range []func(context.Context) error{t.introduce, t.load, t.book, t.readLake, t.fanOut, t.leave, t.verify, t.report, t.rename, t.patrol} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the demo has not finished in %s: %w", tourDeadline, err)
	}
	if err == nil && t.options.KeepRunning {
		t.invite()
	}
	return err
}

func (t *tour) introduce(context.Context) error {
	contents, err := t.session.describe()
	if err != nil {
		return err
	}
	t.line("%s", contents)
	t.paragraph("1. millrace keeps this view in Redis and in Iceberg.")
	t.detail("%s", t.job.Topology.Views[0].SQL.Value)
	return nil
}

func (t *tour) load(ctx context.Context) error {
	if err := t.runner.Wait(ctx, api.Target{Topology: t.job.Topology.Name}); err != nil {
		return err
	}
	t.detail("Both are loaded, and now follow %s.", t.stage.terms().log)
	return nil
}

func (t *tour) book(ctx context.Context) error {
	t.paragraph("2. Book a slot in %s, and its Redis hash follows.", t.stage.terms().source)
	return t.change(ctx, bookSlot)
}

func (t *tour) readLake(ctx context.Context) error {
	t.paragraph("3. Iceberg commits every %gs, or at once when asked, as here.", t.lake.Sink.Traits().Interval.Seconds())
	if err := t.runner.Wait(ctx, api.Target{Topology: t.job.Topology.Name, Sink: t.lake.Name}); err != nil {
		return err
	}
	found, err := readLakeRow(ctx, t.lake, followedSlot)
	if err != nil {
		return err
	}
	t.detail("table   %s", t.lakeTable())
	t.detail("row     %s", found.show(t.lake.Layout.Columns))
	return nil
}

func (t *tour) lakeTable() string { return t.job.Planned.Sinks[1].Declared.Table.Value }

func (t *tour) fanOut(ctx context.Context) error {
	t.paragraph("4. Rename an advertiser, and every row joined to it follows.")
	return t.change(ctx, renameAdvertiser)
}

func (t *tour) leave(ctx context.Context) error {
	t.paragraph("5. Pause a campaign, and its slots leave the view.")
	return t.change(ctx, pauseCampaign)
}

// change makes a change that alters the followed slot's row, and shows its effect on Redis.
func (t *tour) change(ctx context.Context, c change) error {
	slots, err := t.session.followedSlots()
	if err != nil {
		return err
	}
	followed := slices.Index(slots, followedSlot)
	before, err := readHashes(ctx, t.redis, slots)
	if err != nil {
		return err
	}
	sent := time.Now()
	shown, err := t.session.make(c)
	if err != nil {
		return err
	}
	if err := awaitChange(ctx, t.redis, followedSlot, before[followed]); err != nil {
		return err
	}
	delay := time.Since(sent)
	// Redis shows a source transaction all at once, so the other hashes need no waiting for.
	after, err := readHashes(ctx, t.redis, slots)
	if err != nil {
		return err
	}
	t.detail("%s", shown)
	t.detail("before  %s", before[followed].show(t.cache.Layout.Columns))
	t.detail("after   %s", after[followed].show(t.cache.Layout.Columns))
	t.detail("%s in Redis, %.1f ms after the %s was sent.", summarize(slots, before, after), delay.Seconds()*1000, t.stage.terms().change)
	return nil
}

func summarize(slots []string, before, after []slotRow) string {
	var keys []string
	verb := "deleted"
	for i, slot := range slots {
		if maps.Equal(before[i], after[i]) {
			continue
		}
		if keys = append(keys, redisKey(slot)); len(after[i]) > 0 {
			verb = "changed"
		}
	}
	if len(keys) == 1 {
		return keys[0] + " " + verb
	}
	return fmt.Sprintf("%d hashes %s", len(keys), verb)
}

func (t *tour) verify(ctx context.Context) error {
	t.paragraph("6. Compare both sinks with %s, while the writes go on.", t.stage.terms().answer)
	if t.stage.terms().verifies {
		t.detail("$ millrace verify %s", t.job.Topology.Name)
	}
	earlier := t.traffic.transactions.Load()
	var verdicts strings.Builder
	err := t.stage.verify(ctx, t, &verdicts)
	t.detail("%s", &verdicts)
	if err != nil {
		return err
	}
	total := t.traffic.transactions.Load()
	t.detail("Background transactions: %s so far, %s of them during the comparison.", humanize.Comma(total), humanize.Comma(total-earlier))
	return nil
}
