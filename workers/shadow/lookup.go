package shadow

import (
	"bytes"
	"context"
	"sync"

	"millrace/connectors"
)

// memoryBytes bounds the answers that are kept of one table, each of which costs answerOverhead beyond its bytes.
const (
	memoryBytes    = 32 << 20
	answerOverhead = 100
)

// memory gives every version the first answer for a key, whatever has been written since.
type memory struct {
	connectors.Lookup
	mu      sync.Mutex
	answers map[string][]byte
	size    int
	// forgot says that some answer was not kept.
	forgot bool
}

// Fetch implements connectors.Lookup.
func (m *memory) Fetch(ctx context.Context, read connectors.TableRead, keys [][]byte) ([][]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rows := make([][]byte, len(keys))
	var unknown [][]byte
	var places []int
	for i, key := range keys {
		var known bool
		if rows[i], known = m.answers[string(key)]; !known {
			unknown, places = append(unknown, key), append(places, i)
		}
	}
	if len(unknown) == 0 {
		return rows, nil
	}
	found, err := m.Lookup.Fetch(ctx, read, unknown)
	if err != nil {
		return nil, err
	}
	for i, packed := range found {
		rows[places[i]], m.size = packed, m.size+len(unknown[i])+len(packed)+answerOverhead
		if m.forgot = m.size > memoryBytes; !m.forgot {
			m.answers[string(unknown[i])] = bytes.Clone(packed)
		}
	}
	return rows, nil
}
