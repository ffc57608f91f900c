package connectors

import (
	"context"
	"errors"
)

// Group is one process's place among some that share work out. It serves one goroutine.
type Group interface {
	// Join enters the group's next generation with some facts about this member, and returns its share. On one member,
	// deal is called with the facts of all by their ids, and returns the share of each.
	Join(ctx context.Context, facts []byte, deal func(facts map[string][]byte) map[string][]byte) (share []byte, generation int64, err error)
	// Heartbeat returns nil only if the generation last joined is still the present one.
	Heartbeat(ctx context.Context) error
	Leave(ctx context.Context) error
}

// ErrRejoin says that a group has moved on, with this member or without.
var ErrRejoin = errors.New("the group is sharing its work out again")
