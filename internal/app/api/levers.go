package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"millrace/internal/web"
	"millrace/workers/pipeline"
)

// Levers is what on-call can do to the sinks of a running topology.
type Levers interface {
	Pause(ctx context.Context, target Target) (Outcomes, error)
	Resume(ctx context.Context, target Target, allowDeletes bool) (Outcomes, error)
	Resync(ctx context.Context, target Target, dryRun bool) (Outcomes, error)
	Remove(ctx context.Context, target Target, how Removal) (Outcomes, error)
}

// Removal says how to remove sinks. A dry run only names their data.
type Removal struct{ WithData, DryRun bool }

// Outcomes is the answer of a lever.
type Outcomes struct {
	Topology string `json:"topology"`
	// Applied says that the topology is a catalog's, and has no file.
	Applied bool               `json:"applied,omitempty"`
	Sinks   []pipeline.Outcome `json:"sinks"`
}

// withFlag answers a request whose query may have one flag.
func withFlag(name string, lever func(context.Context, Target, bool) (Outcomes, error)) func(*http.Request, Target) (any, error) {
	return func(r *http.Request, target Target) (any, error) {
		set, err := flagOf(r, name)
		if err != nil {
			return nil, err
		}
		return lever(r.Context(), target, set)
	}
}

func withRemoval(lever func(context.Context, Target, Removal) (Outcomes, error)) func(*http.Request, Target) (any, error) {
	return func(r *http.Request, target Target) (any, error) {
		withData, dataErr := flagOf(r, "with_data")
		dryRun, err := flagOf(r, "dry_run")
		if err := cmp.Or(dataErr, err); err != nil {
			return nil, err
		}
		return lever(r.Context(), target, Removal{withData, dryRun})
	}
}

// flagOf refuses a value that it cannot read, since a dry run that is taken for a real one destroys data.
func flagOf(r *http.Request, name string) (bool, error) {
	if !r.URL.Query().Has(name) {
		return false, nil
	}
	set, err := strconv.ParseBool(r.URL.Query().Get(name))
	if err != nil {
		return false, web.Problemf(http.StatusBadRequest, "%s must be true or false", name)
	}
	return set, nil
}

func (c Client) pull(ctx context.Context, target Target, lever, flags string) (answer Outcomes, err error) {
	err = c.call(ctx, http.MethodPost, target.path(lever)+flags, nil, &answer)
	return answer, err
}

// Pause implements Levers.
func (c Client) Pause(ctx context.Context, target Target) (Outcomes, error) {
	return c.pull(ctx, target, "pause", "")
}

// Resume implements Levers.
func (c Client) Resume(ctx context.Context, target Target, allowDeletes bool) (Outcomes, error) {
	return c.pull(ctx, target, "resume", "&allow_deletes="+strconv.FormatBool(allowDeletes))
}

// Resync implements Levers.
func (c Client) Resync(ctx context.Context, target Target, dryRun bool) (Outcomes, error) {
	return c.pull(ctx, target, "resync", "&dry_run="+strconv.FormatBool(dryRun))
}

// Resnapshot is Resync, after the topology has been started again as by `run --resnapshot`.
func (c Client) Resnapshot(ctx context.Context, target Target) (Outcomes, error) {
	return c.pull(ctx, target, "resync", "&resnapshot=true")
}

// Remove implements Levers.
func (c Client) Remove(ctx context.Context, target Target, how Removal) (Outcomes, error) {
	return c.pull(ctx, target, "remove", "&with_data="+strconv.FormatBool(how.WithData)+"&dry_run="+strconv.FormatBool(how.DryRun))
}
