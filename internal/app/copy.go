package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/internal/killpoint"
	"millrace/internal/web"
)

const (
	// followPause is how often a copy that follows asks for a later snapshot.
	followPause = time.Second
	// copyAttempts is how many outages in a row, with nothing sent between them, end a copy that does not follow.
	copyAttempts = 8
	// verifyAttempts is how many snapshots may expire under a verification.
	verifyAttempts = 3
	// A switch seals the source once catching up has taken less than quickRound, or no longer gets quicker.
	quickRound = 2 * time.Second
	// wrapUpTime bounds what must be done although the command is ending.
	wrapUpTime = 30 * time.Second
)

// CopyOptions is what `millrace copy` is told.
type CopyOptions struct {
	// Source and Destination are CONNECTION.NAMESPACE.TABLE. File, unless empty, may declare the connections.
	Source, Destination, File string
	Catalog                   client.Catalog
	Bandwidth                 int64
	NoHistory, NoVerify       bool
	// At most one of these is set. Force goes with Switch, as it does with a name's move.
	Follow, Switch, Abandon bool
	Force                   bool
	// Progress is told every second.
	Progress func(client.Copy)
	Log      *slog.Logger
}

// ErrCopyDiffers says that a copy's rows are not the table's. The outcome has the differences.
var ErrCopyDiffers = errors.New("the copy differs from the table; drop it, remove its files, and copy again")

// copying is one run of the command.
type copying struct {
	CopyOptions
	ends   copyEnds
	copier *iceberg.Copier
	*copyReport
}

// Copy copies an Iceberg table to another warehouse, and returns how far it came.
func Copy(ctx context.Context, options CopyOptions) (_ client.Copy, err error) {
	c := &copying{CopyOptions: options}
	if c.ends, err = options.resolve(ctx); err != nil {
		return client.Copy{}, err
	}
	c.copyReport = newCopyReport(options, c.ends)
	if c.ends.switched {
		return c.recallSwitch(ctx)
	}
	if !c.Abandon {
		// A run that is refused here leaves the catalog's record of an earlier one alone.
		if c.copier, err = iceberg.OpenCopier(ctx, c.ends.config); err != nil {
			return client.Copy{}, err
		}
		defer func() { err = errors.Join(err, c.copier.Close()) }()
	}
	// The first report is where the catalog checks the caller's grants.
	if err := c.send(ctx); err != nil {
		return client.Copy{}, err
	}
	state, err := c.run(ctx)
	return c.end(ctx, state, err)
}

func (c *copying) run(ctx context.Context) (state string, _ error) {
	if c.Abandon {
		return client.CopyStopped, c.ends.config.From.Unseal(ctx, c.ends.config.FromTable)
	}
	defer c.watch(ctx, c.copier)()
	switch err := c.syncAndVerify(ctx); {
	case c.Switch && (err == nil || errors.Is(err, iceberg.ErrExpired)):
		// Once it is sealed, no snapshot expires.
		return client.CopySwitched, c.handOver(ctx)
	case errors.Is(err, iceberg.ErrExpired):
		return "", fmt.Errorf("the table is copied, and cannot be verified while its writer keeps snapshots so briefly; raise keep_snapshots, or use --switch or --no-verify: %w", err)
	case err != nil || !c.Follow:
		return client.CopyDone, err
	}
	return client.CopyStopped, c.follow(ctx)
}

// patiently rides out outages: without end if it follows, and otherwise while it gets somewhere.
func (c *copying) patiently(ctx context.Context, work func() error) error {
	for failures, sent := 0, int64(0); ; {
		err := work()
		if now := c.copier.Progress().SentFiles; now > sent {
			failures, sent = 0, now
		}
		if failures++; !connectors.IsRetry(err) || IsMistake(err) || ctx.Err() != nil || failures >= copyAttempts && !c.Follow {
			c.update(func(p *client.Copy) { p.Error = "" })
			return err
		}
		c.Log.Warn("the copy is failing; retrying", "error", err)
		c.update(func(p *client.Copy) { p.Error = err.Error() })
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond << min(failures, 6)):
		}
	}
}

func (c *copying) sync(ctx context.Context) error {
	return c.patiently(ctx, func() error {
		asked := time.Now()
		err := c.copier.Sync(ctx)
		if err == nil {
			c.update(func(p *client.Copy) { p.CompleteAt = asked })
		}
		return err
	})
}

func (c *copying) syncAndVerify(ctx context.Context) (err error) {
	for range verifyAttempts {
		c.enter(client.CopySending)
		if err = c.sync(ctx); err != nil {
			return err
		}
		c.enter(client.CopyVerifying)
		if err = c.verify(ctx); !errors.Is(err, iceberg.ErrExpired) {
			break
		}
	}
	return err
}

// verify compares all rows the first time, and then those of the files that have changed.
func (c *copying) verify(ctx context.Context) error {
	if c.NoVerify {
		return nil
	}
	err := c.patiently(ctx, func() error {
		return c.copier.Verify(ctx, func(source, copied iceberg.Rows) (bool, error) {
			outcome, err := compareLakeRows(ctx, source, copied)
			if err != nil {
				return false, err
			}
			differs := outcome.Verdict == client.Differs
			c.update(func(p *client.Copy) {
				if p.Verified == nil || differs {
					p.Verified, p.VerifiedAt = &outcome, time.Now()
				}
			})
			if differs {
				return false, ErrCopyDiffers
			}
			return true, nil
		})
	})
	if IsMistake(err) {
		err = fmt.Errorf("the table is copied, and its rows cannot be compared, which --no-verify leaves out: %w", err)
	}
	return err
}

// follow ends when ctx does, or when another run has sealed the table for this copy.
func (c *copying) follow(ctx context.Context) error {
	for c.enter(client.CopyFollowing); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followPause):
		}
		err := c.sync(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if sealedFor, _ := c.copier.SealedFor(ctx); sealedFor == c.Destination {
			c.Log.Info("the table is being switched to this copy, so there is no more to follow")
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// handOver moves the name once the copy has every commit. The seal makes sure that there is no other.
func (c *copying) handOver(ctx context.Context) error {
	c.enter(client.CopySending)
	for last := time.Duration(math.MaxInt64); ; {
		began := time.Now()
		if err := c.sync(ctx); err != nil {
			return err
		}
		took := time.Since(began)
		if took < quickRound || took > last/4*3 {
			break
		}
		last = took
	}
	// The catalog hears of it first, so that it can tell of a seal that a kill has left.
	c.enter(client.CopySwitching)
	c.take(c.copier)
	if err := c.send(ctx); err != nil {
		return err
	}
	if err := c.finishSealed(ctx); err != nil {
		return c.callOff(ctx, err)
	}
	killpoint.Reach("before-switch")
	_, err := c.Catalog.ChangeAlias(ctx, c.Source, client.AliasChange{Target: c.Destination, Move: true, Force: c.Force})
	if web.IsRefusal(err) {
		return c.callOff(ctx, err)
	} else if err != nil {
		return fmt.Errorf("the catalog has not said whether it moved the name, so the table stays sealed; run the command again: %w", err)
	}
	killpoint.Reach("after-switch")
	if behind, err := c.copier.Behind(ctx); err == nil && behind {
		return fmt.Errorf("the name is switched, but another engine has since committed to the old table, and the copy lacks that; stop it, and write those rows again to %s", c.Destination)
	}
	return nil
}

func (c *copying) finishSealed(ctx context.Context) error {
	if err := c.patiently(ctx, func() error { return c.copier.Seal(ctx, c.Destination) }); err != nil {
		return err
	}
	killpoint.Reach("after-seal")
	if err := c.sync(ctx); err != nil {
		return err
	}
	if err := c.verify(ctx); err != nil {
		return err
	}
	behind, err := c.copier.Behind(ctx)
	if behind {
		return errors.New("another engine is writing to the table, and does not know of the seal; stop it, and switch again")
	}
	return err
}

// callOff lifts the seal, so that the table's sink goes on where it is.
func (c *copying) callOff(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wrapUpTime)
	defer cancel()
	// Another run may have sealed it for another copy, or have moved the name meanwhile.
	sealedFor, err := c.copier.SealedFor(ctx)
	if err == nil && sealedFor == c.Destination {
		var now copyEnds
		if now, err = c.resolve(ctx); err == nil && !now.switched {
			err = c.ends.config.From.Unseal(ctx, c.ends.config.FromTable)
		}
	}
	if err != nil {
		return errors.Join(cause, fmt.Errorf("the table may still be sealed; run the command again, with --switch or --abandon: %w", err))
	}
	// This has the last report say that the seal is gone.
	_, _ = c.copier.SealedFor(ctx)
	return cause
}
