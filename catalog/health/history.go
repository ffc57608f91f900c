package health

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// Readings are kept closely for a while after a start and during trouble, when someone is likely to look.
const (
	usualStep = time.Minute
	closeStep = 5 * time.Second
	youth     = 10 * time.Minute
	// maxMoments is about what a chart can show.
	maxMoments = 1440
)

func (t *topology) sample(tx store.Session, v verdict, now time.Time) error {
	step, workers := usualStep, t.everyone()
	if IsUnhealthy(v.Health) || slices.ContainsFunc(workers, func(w worker) bool { return now.Sub(w.FirstAt) < youth }) {
		step = closeStep
	}
	if len(v.parts) == 0 || now.Sub(t.SampledAt) < step || !slices.ContainsFunc(workers, worker.reporting) {
		return nil
	}
	t.SampledAt = now
	readings := map[string]client.Reading{}
	for _, part := range v.parts {
		part.LagSeconds, part.RecordsPerSecond = math.Round(part.LagSeconds*1000)/1000, math.Round(part.RecordsPerSecond*10)/10
		readings[part.ID] = part.Reading
	}
	if err := tx.Exec("DELETE FROM moments WHERE topology = ? AND at < ?", t.name, store.Millis(now.Add(-keep))); err != nil {
		return err
	}
	return tx.Exec("REPLACE INTO moments VALUES (?, ?, ?)", t.name, store.Millis(now), store.JSON(readings))
}

// History returns a topology's readings over a span up to now, or with 0 over a day.
func (s *Service) History(ctx context.Context, name string, span time.Duration) ([]client.Moment, error) {
	if span < 0 || span > keep {
		return nil, web.Problemf(http.StatusBadRequest, "readings are kept for %.0f seconds; ask for at most that", keep.Seconds())
	}
	span, read := cmp.Or(span, keep), s.DB.Read(ctx)
	if _, err := s.current(read, name); err != nil {
		return nil, err
	}
	moments, err := store.List(read, "SELECT at, parts FROM moments WHERE topology = ? AND at >= ? ORDER BY at", store.Args{name, store.Millis(s.Now().Add(-span))},
		func(m *client.Moment) []any { return []any{store.Time(&m.At), store.JSON(&m.Parts)} })
	if len(moments) > maxMoments {
		moments = thin(moments, span/maxMoments)
	}
	return moments, err
}

// thin keeps one moment of each step, with its highest figures, so that no peak is lost.
func thin(moments []client.Moment, step time.Duration) (kept []client.Moment) {
	for _, moment := range moments {
		if len(kept) == 0 || !moment.At.Truncate(step).Equal(kept[len(kept)-1].At.Truncate(step)) {
			kept = append(kept, moment)
			continue
		}
		peaks := kept[len(kept)-1].Parts
		for id, r := range moment.Parts {
			p := peaks[id]
			peaks[id] = client.Reading{
				LagSeconds: max(p.LagSeconds, r.LagSeconds), LagRecords: max(p.LagRecords, r.LagRecords),
				RecordsPerSecond: max(p.RecordsPerSecond, r.RecordsPerSecond), Threads: max(p.Threads, r.Threads),
			}
		}
	}
	return kept
}
