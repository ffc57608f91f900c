package alert

import (
	"millrace/catalog/store"
	"millrace/internal/status"
)

// Announce opens an incident for one alarm that is no condition, so that Observe leaves it alone, and has it sent without delay.
func (s *Service) Announce(tx store.Session, seen Observation) error {
	if err := s.open(tx, seen, seen.Alarms); err != nil {
		return err
	}
	alarm := seen.Alarms[0]
	return tx.Exec("UPDATE deliveries SET due_at = ? WHERE alert IN (SELECT id FROM alerts WHERE topology = ? AND resolved_at = 0 AND name = ? AND part = ?)",
		store.Millis(s.Now()), seen.Topology, alarm.Name, alarm.Part)
}

// Withdraw resolves what Announce has opened.
func (s *Service) Withdraw(tx store.Session, topology string, alarm status.Alarm) error {
	ids, err := store.Values[int64](tx, "SELECT id FROM alerts WHERE topology = ? AND resolved_at = 0 AND name = ? AND part = ?", topology, alarm.Name, alarm.Part)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = s.resolve(tx, ids[i])
	}
	return err
}
