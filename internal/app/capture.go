package app

import (
	"context"
	"errors"
	"time"

	"millrace/connectors/kafka/journal"
	"millrace/connectors/mysql"
	"millrace/internal/status"
	"millrace/workers/capture"
)

func (r *Runner) prepareCapture(s *slot) error {
	log, err := journal.Open(r.crew.binlogOf(s.duty.accounts[0].Addr))
	if err != nil {
		return err
	}
	s.capture = &capture.Task{
		Journal: log, Name: s.duty.accounts[0].Addr, Log: s.log,
		Confirm: func(ctx context.Context) error {
			err := r.crew.member.Confirm(ctx, s.id)
			if err == nil {
				// Kafka fences its writers, and this only orders their reports.
				s.fence.CompareAndSwap(0, uint64(time.Now().UnixMicro()))
			}
			return err
		},
	}
	for _, account := range s.duty.accounts {
		s.capture.Sources = append(s.capture.Sources, mysql.Open(account))
	}
	return nil
}

func (s *slot) runCapture() error {
	for s.life.Err() == nil {
		// It ends if the group takes it away, and the group may give it back before the slot is stopped.
		s.capture.Run(s.life)
		select {
		case <-time.After(assignmentsEvery):
		case <-s.life.Done():
		}
	}
	return nil
}

func (s *slot) describeCapture(report *status.Report) {
	source := s.capture.Report()
	if report.Sources, report.State = []status.Source{source}, status.Live; source.State == status.Starting {
		report.State = status.Starting
	}
}

func (s *slot) closeCapture() error {
	err := s.capture.Journal.Close()
	for _, source := range s.capture.Sources {
		err = errors.Join(err, source.(*mysql.Source).Close())
	}
	return err
}
