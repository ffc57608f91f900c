package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"millrace/connectors"
)

// recentBytes is how far a reader may be behind the foremost and still be served from memory.
const recentBytes = 16 << 20

// Shared is a journal whose latest pages are fetched once for all the readers of a process.
type Shared struct {
	*Journal
	// front has a connection of its own, which its long polls hold.
	front   *Journal
	flights singleflight.Group

	mu sync.Mutex
	id string
	// pages follow each other from start.
	pages []connectors.Page
	start int64
	bytes int
}

// OpenShared is Open for many readers.
func OpenShared(config Config) (*Shared, error) {
	behind, err := Open(config)
	if err != nil {
		return nil, err
	}
	front, err := Open(config)
	if err != nil {
		return nil, errors.Join(err, behind.Close())
	}
	return &Shared{Journal: behind, front: front}, nil
}

// Close implements connectors.Journal.
func (s *Shared) Close() error { return errors.Join(s.Journal.Close(), s.front.Close()) }

// Read implements connectors.Journal.
func (s *Shared) Read(ctx context.Context, id string, from int64) (connectors.Page, error) {
	switch page, held, behind := s.recall(id, from); {
	case held:
		return page, nil
	case behind:
		return s.Journal.Read(ctx, id, from)
	}
	flight := s.flights.DoChan(fmt.Sprint(id, from), func() (any, error) {
		if page, held, _ := s.recall(id, from); held {
			return page, nil
		}
		// It outlasts the reader that began it.
		page, err := s.front.Read(context.WithoutCancel(ctx), id, from)
		if err == nil && page.Next > from {
			s.keep(id, from, page)
		}
		return page, err
	})
	select {
	case landed := <-flight:
		return landed.Val.(connectors.Page), landed.Err
	case <-ctx.Done():
		return connectors.Page{}, ctx.Err()
	}
}

func (s *Shared) recall(id string, from int64) (page connectors.Page, held, behind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id != s.id || from < s.start {
		return page, false, id == s.id
	}
	at, _ := slices.BinarySearchFunc(s.pages, from+1, func(p connectors.Page, next int64) int { return cmp.Compare(p.Next, next) })
	if at == len(s.pages) {
		return page, false, false
	}
	page = s.pages[at]
	first, _ := slices.BinarySearchFunc(page.Entries, from, func(e connectors.Entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
	page.Entries, page.Level = page.Entries[first:], page.Level && at == len(s.pages)-1
	return page, true, false
}

func (s *Shared) keep(id string, from int64, page connectors.Page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	end := s.start
	if len(s.pages) > 0 {
		end = s.pages[len(s.pages)-1].Next
	}
	switch {
	case id != s.id || from > end:
		s.id, s.pages, s.start, s.bytes = id, nil, from, 0
	case from < end:
		return
	}
	s.pages, s.bytes = append(s.pages, page), s.bytes+sizeOf(page)
	for s.bytes > recentBytes {
		s.start, s.bytes = s.pages[0].Next, s.bytes-sizeOf(s.pages[0])
		s.pages[0], s.pages = connectors.Page{}, s.pages[1:]
	}
}

func sizeOf(page connectors.Page) int {
	const overhead = 4 << 10
	size := overhead
	for _, entry := range page.Entries {
		size += len(entry.Head) + len(entry.Body)
	}
	return size
}
