package state

import (
	"errors"
	"math/bits"
	"slices"
	"syscall"
	"time"
)

const (
	// fanIn runs of about one size are merged, so an item is rewritten once per eightfold growth.
	fanIn     = 8
	maxMerges = 3
	// With more than maxRuns in a set, writing waits for merging.
	maxRuns = 64
	// A seek in a run costs about as much as merging seekCost bytes, or missCost if its block is
	// not cached. Any merge, for its files' sake, costs as much as merging mergeCost.
	seekCost  = 32
	missCost  = 1 << 10
	mergeCost = 256 << 10
	// crampedPause follows a merge that ran out of disk. The set is as good without it, only slower.
	crampedPause = 5 * time.Minute
)

type mergeResult struct {
	set    *Set
	inputs []*run
	output *run
	err    error
}

// Spill holds the store to its memory by writing buffers out, and keeps runs merged.
// It makes nothing durable.
func (s *Store) Spill() error {
	if err := s.flushBuffers(); err != nil {
		return err
	}
	for {
		crowded := false
		for _, set := range s.sets {
			set.dropExpired()
			if holdsHuge(s.startMerge(set)) {
				if err := s.finishMerges(); err != nil {
					return err
				}
			}
			crowded = crowded || len(set.runs) > maxRuns
		}
		if s.merges == 0 || !crowded && len(s.merged) == 0 {
			return nil
		}
		if err := s.finishMerge(<-s.merged); err != nil {
			return err
		}
	}
}

func (s *Store) flushBuffers() error {
	for {
		total := 0
		var largest *Set
		for _, set := range s.sets {
			if size := set.buffer.size(); size > maxBuffer || set.buffer.walked > size+mergeCost {
				if err := set.flushDurable(); err != nil {
					return err
				}
			}
			total += set.buffer.footprint()
			if largest == nil || set.buffer.footprint() > largest.buffer.footprint() {
				largest = set
			}
		}
		if total <= 2*s.bufferLimit {
			return nil
		}
		if err := largest.flushDurable(); err != nil {
			return err
		}
		largest.dropBuffer()
	}
}

func (s *Store) finishMerges() (err error) {
	for s.merges > 0 && err == nil {
		err = s.finishMerge(<-s.merged)
	}
	return err
}

// startMerge returns the runs that it has begun to merge, if any.
func (s *Store) startMerge(set *Set) []*run {
	if s.merges == maxMerges || len(set.runs) < 2 || !s.crampedAt.IsZero() && time.Since(s.crampedAt) < crampedPause {
		return nil
	}
	inputs := set.pickMerge()
	if inputs == nil {
		return nil
	}
	for _, r := range retain(inputs) {
		r.busy = true
	}
	s.merges++
	d, filtered := set.dating, set.filtered
	go func() {
		output, err := s.mergeRuns(inputs, d, filtered)
		if output != nil {
			// This spares the commit the wait. A failure is only told once, so it must end the merge.
			if err = output.file.Sync(); err != nil {
				output, err = nil, errors.Join(err, release([]*run{output}))
			}
		}
		s.merged <- mergeResult{set, inputs, output, err}
	}()
	return inputs
}

// pickMerge merges everything once look-ups have wasted as much as that costs, or once much
// of the set cancels out; otherwise a tier that is full.
func (s *Set) pickMerge() []*run {
	var total runTotals
	idle := true
	for _, r := range s.runs {
		total.Bytes += r.Bytes
		total.Entries += r.Entries
		total.Negatives += r.Negatives
		idle = idle && !r.busy
	}
	slow := s.wasted > total.Bytes+mergeCost
	if idle && (slow || total.Negatives > total.Entries/3) {
		s.wasted = 0
		return slices.Clone(s.runs)
	}
	return fullTier(s.runs, fanIn)
}

// fullTier returns the smallest width or more idle runs whose sizes lie in one power of eight.
func fullTier(runs []*run, width int) []*run {
	if len(runs) < width {
		return nil
	}
	var tiers [22][]*run
	for _, r := range runs {
		if !r.busy {
			tier := bits.Len64(uint64(r.Bytes)>>17) / 3
			tiers[tier] = append(tiers[tier], r)
		}
	}
	for _, tier := range tiers {
		if len(tier) >= width {
			return tier
		}
	}
	return nil
}

func (s *Store) mergeRuns(inputs []*run, d dating, filtered bool) (*run, error) {
	var cursor Cursor
	cursor.scan(inputs, nil, d)
	return s.writeRun(s.merging, &cursor, filtered)
}

func (s *Store) finishMerge(result mergeResult) error {
	s.merges--
	if errors.Is(result.err, syscall.ENOSPC) {
		for _, r := range result.inputs {
			r.busy = false
		}
		s.crampedAt = time.Now()
		return release(result.inputs)
	}
	if result.err != nil {
		return result.err
	}
	set := result.set
	var output []*run
	if result.output != nil {
		output = append(output, result.output)
	}
	if cleared := !slices.Contains(set.runs, result.inputs[0]); cleared {
		return errors.Join(release(result.inputs), release(output))
	}
	set.runs = append(slices.DeleteFunc(set.runs, func(r *run) bool { return slices.Contains(result.inputs, r) }), output...)
	s.retired, s.reshaped = append(s.retired, result.inputs...), true
	return release(result.inputs)
}
