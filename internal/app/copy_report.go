package app

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"millrace/client"
	"millrace/connectors/iceberg"
)

const (
	reportPause = time.Second
	// rateReports is over how many reports the rate is taken.
	rateReports = 10
	// maxReportedError keeps a report within what the catalog takes.
	maxReportedError = 4000
)

// copyReport is a copy's progress, for its user and for the catalog.
type copyReport struct {
	options    CopyOptions
	registered bool

	// sending keeps the reports in order.
	sending  sync.Mutex
	mu       sync.Mutex
	progress client.Copy
}

func newCopyReport(o CopyOptions, ends copyEnds) *copyReport {
	return &copyReport{options: o, registered: ends.registered, progress: client.Copy{
		Source: o.Source, Destination: o.Destination, State: client.CopySending, Switch: o.Switch || o.Abandon, Bandwidth: o.Bandwidth, StartedAt: time.Now(),
	}}
}

func (r *copyReport) update(change func(*client.Copy)) client.Copy {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
	return r.progress
}

func (r *copyReport) enter(state string) { r.update(func(p *client.Copy) { p.State = state }) }

func (r *copyReport) current() client.Copy { return r.update(func(*client.Copy) {}) }

func (r *copyReport) send(ctx context.Context) error {
	if !r.registered {
		return nil
	}
	r.sending.Lock()
	defer r.sending.Unlock()
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	progress := r.current()
	if progress.Error = fmt.Sprintf("%.*s", maxReportedError, progress.Error); progress.Verified != nil {
		// Rows are data, which the catalog is not to see.
		progress.Verified = new(*progress.Verified)
		progress.Verified.Rows = nil
	}
	_, err := r.options.Catalog.ReportCopy(ctx, progress)
	return err
}

// watch reports every second until the result is called. The copy goes on while the catalog is down.
func (r *copyReport) watch(ctx context.Context, copier *iceberg.Copier) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		type sample struct {
			at   time.Time
			read int64
		}
		samples, failing := []sample{{time.Now(), 0}}, false
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(reportPause):
			}
			now, first := sample{time.Now(), r.take(copier).ReadBytes}, samples[0]
			samples = append(samples[max(len(samples)-rateReports+1, 0):], now)
			r.options.Progress(r.update(func(p *client.Copy) { p.BytesPerSecond = float64(now.read-first.read) / now.at.Sub(first.at).Seconds() }))
			err := r.send(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				r.options.Log.Warn("the catalog does not take the copy's reports; going on", "error", err)
			}
			failing = err != nil
		}
	})
	return func() {
		cancel()
		watching.Wait()
		// A seal that was only announced is then not reported as one.
		r.enter(client.CopyStopped)
		r.take(copier)
	}
}

func (r *copyReport) take(copier *iceberg.Copier) client.Copy {
	now := copier.Progress()
	return r.update(func(p *client.Copy) {
		p.Files, p.FilesDone, p.Bytes, p.BytesDone, p.SentFiles, p.SentBytes = now.Files, now.FilesDone, now.Bytes, now.BytesDone, now.SentFiles, now.SentBytes
		p.ReadBytes, p.Sealed = now.ReadBytes, now.Sealed || p.State == client.CopySwitching
		if p.Snapshots, p.Folder = now.Snapshots, now.Folder; now.Snapshot != 0 {
			p.Snapshot = strconv.FormatInt(now.Snapshot, 10)
		}
	})
}

// end makes the last report. To be interrupted is a failure only for a copy that was to finish.
func (r *copyReport) end(ctx context.Context, state string, err error) (client.Copy, error) {
	switch interrupted := ctx.Err() != nil && errors.Is(err, context.Canceled); {
	case interrupted && r.options.Follow:
		state, err = client.CopyStopped, nil
	case interrupted && !r.current().Sealed:
		state, err = client.CopyStopped, errors.New("the copy was interrupted; the same command goes on from here")
	case err != nil:
		state = client.CopyFailed
	}
	outcome := r.update(func(p *client.Copy) {
		if p.State, p.BytesPerSecond = state, 0; state == client.CopyFailed {
			p.Error = err.Error()
		}
	})
	if failure := r.send(context.WithoutCancel(ctx)); failure != nil {
		r.options.Log.Warn("the catalog did not take the copy's last report", "error", failure)
	}
	return outcome, err
}

// recallSwitch is for a name that has moved already. The run that moved it may have been killed before it could say so.
func (r *copyReport) recallSwitch(ctx context.Context) (client.Copy, error) {
	if !r.options.Switch {
		return client.Copy{}, Mistake(fmt.Errorf("%s has been switched, and stands for %s; there is nothing to copy or to abandon", r.options.Source, r.options.Destination))
	}
	if last, err := r.options.Catalog.Copy(ctx, r.options.Destination); err == nil {
		r.update(func(p *client.Copy) { *p = last; p.Error, p.SentFiles, p.SentBytes, p.ReadBytes = "", 0, 0, 0 })
	}
	return r.end(ctx, client.CopySwitched, nil)
}
