package client

import (
	"context"
	"net/http"
	"time"
)

// The states of a team against the Bar.
const (
	TeamFine   = "fine"
	TeamBelow  = "below"
	TeamWarned = "warned"
	// TeamBarred may not create topologies.
	TeamBarred = "barred"
)

// Standing is a team's quality, as the last patrol found it.
type Standing struct {
	Team string `json:"team"`
	// Score is from 0 to 100: the mean of its Kinds' scores.
	Score float64 `json:"score"`
	// Findings counts those that are open or disputed.
	Findings int         `json:"findings"`
	Kinds    []KindScore `json:"kinds"`
	State    string      `json:"state"`
	// Since is when it came into that state, and Until when it will pass to the next if it stays below the bar.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// KindScore is a team's resources of one kind.
type KindScore struct {
	Kind      string `json:"kind"`
	Resources int    `json:"resources"`
	// Faults adds up each resource's worst finding: 1 for a high one, 0.5 for a medium one and 0.25 for a low one.
	Faults float64 `json:"faults"`
	// Score is 100 × (1 − Faults ÷ Resources).
	Score float64 `json:"score"`
}

// Bar is the score that teams must keep.
type Bar struct {
	// Score 0 asks nothing.
	Score float64 `json:"score"`
	// WarnAfterDays is how long a team is below it before it is warned. A week after that it is barred, unless OnlyWarn.
	WarnAfterDays int  `json:"warn_after_days"`
	OnlyWarn      bool `json:"only_warn,omitempty"`
}

// Board has every team that owns something, the best first.
type Board struct {
	Bar   Bar        `json:"bar"`
	Teams []Standing `json:"teams"`
}

// Board returns it.
func (c Catalog) Board(ctx context.Context) (Board, error) { return get[Board](ctx, c, route("board")) }

// SetBar changes it.
func (c Catalog) SetBar(ctx context.Context, bar Bar) (Board, error) {
	return submit[Board](ctx, c, http.MethodPut, route("board", "bar"), bar)
}

// Lift ends a team's warning or barring. If it stays below the bar, its time starts again.
func (c Catalog) Lift(ctx context.Context, team string) (Standing, error) {
	return submit[Standing](ctx, c, http.MethodPost, route("board", "teams", team, "lift"), struct{}{})
}
