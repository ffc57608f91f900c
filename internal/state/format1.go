package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
)

// In format 1 a run's blocks were Pebble's values, under its id and their numbers. The last had the summary, with no sizes.

func formerKey(id uint64, number uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64([]byte{spaceRun}, id), number)
}

func (s *Store) formerBlock(id uint64, number uint32) ([]byte, error) {
	stored, err := s.get(nil, formerKey(id, number))
	if err != nil {
		return nil, fmt.Errorf("run %d: %w", id, err)
	}
	return s.large.get(nil, formerKey(id, number), stored)
}

// upgradeRun writes a run's file. Until a manifest of a later format is committed, that may be done again.
func (s *Store) upgradeRun(id uint64) error {
	summary, err := s.formerBlock(id, math.MaxUint32)
	if err != nil {
		return err
	}
	var totals runTotals
	read, err := binary.Decode(summary, binary.BigEndian, &totals)
	if err != nil {
		return err
	}
	return s.runs.write(id, func(w *runWriter) error {
		for number, fences := uint32(0), summary[read:]; len(fences) > 0; number++ {
			length, width := uvarint(fences)
			data, err := s.formerBlock(id, number)
			w.pending = append(w.pending, data...)
			if err = errors.Join(err, w.endBlock(startOf(fences[width:width+length]))); err != nil {
				return err
			}
			fences = fences[width+length:]
		}
		return w.end(totals)
	})
}

// endUpgrade commits the runs' files in the place of their blocks.
func (s *Store) endUpgrade() error {
	lower, upper := []byte{spaceRun}, []byte{spaceRun + 1}
	err := s.writeManifest(s.pending)
	if err == nil {
		err = errors.Join(s.pending.DeleteRange(lower, upper, nil), s.applyPending(pebble.Sync))
	}
	if err != nil {
		return err
	}
	return errors.Join(s.large.remove(lower, upper), s.Reclaim())
}
