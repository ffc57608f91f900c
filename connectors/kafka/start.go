package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"millrace/connectors"
)

// begin sets the reader up at the request's position, or else at the table's start.
func (r *reader) begin(ctx context.Context) error {
	describe := r.describe
	if r.request.From == "" {
		describe = r.describeExisting
	}
	l, err := describe(ctx)
	if err != nil {
		return err
	}
	if r.stops, err = parseStops(r.request.Stops, l); err != nil {
		return err
	}
	var from position
	if r.request.From == "" {
		from, err = r.firstPosition(ctx, l)
	} else {
		from, err = parsePosition(r.request.From)
	}
	if err != nil {
		return err
	}
	r.id, r.copyEnds, r.partial, r.watermark, r.partitions = from.topic, from.copyEnds, from.partial, from.watermark, nil
	for _, at := range from.next {
		r.addPartition(at)
	}
	for i, seen := range from.seen {
		r.partitions[i].seen = seen
	}
	return r.adopt(l)
}

// parseStops returns the stops in the order in which they are reached, without those in an earlier topic.
func parseStops(texts []connectors.Position, l layout) (stops []position, err error) {
	for _, text := range texts {
		stop, err := parsePosition(text)
		if err != nil {
			return nil, err
		}
		if !stop.topic.differs(l.topic) {
			stops = append(stops, stop)
		}
	}
	sum := func(p position) (total int64) {
		for _, at := range p.next {
			total += at.offset
		}
		return total
	}
	slices.SortFunc(stops, func(a, b position) int { return cmp.Compare(sum(a), sum(b)) })
	return stops, nil
}

func (r *reader) firstPosition(ctx context.Context, l layout) (position, error) {
	earliest, err := r.offsets(ctx, l, LogStart, ReadCommitted)
	if err != nil {
		return position{}, err
	}
	ends, starts := earliest, slices.Clone(earliest)
	if r.table.Start != (Start{}) || !r.schema.Stream {
		if ends, err = r.ends(ctx, l); err != nil {
			return position{}, err
		}
	}
	switch start := r.table.Start; {
	case start.Latest:
		copy(starts, ends)
	case !start.At.IsZero():
		if starts, err = r.offsets(ctx, l, max(start.At.UnixMilli(), 0), ReadCommitted); err != nil {
			return position{}, err
		}
	}
	for i := range starts {
		if starts[i] < 0 {
			starts[i] = ends[i]
		}
		for _, stop := range r.stops {
			starts[i] = max(min(starts[i], stop.offset(i)), earliest[i])
		}
	}
	first := position{topic: l.topic, next: placesAt(starts), partial: slices.Max(starts) > 0}
	if !r.schema.Stream {
		first.copyEnds = ends
	}
	return first, nil
}

func (r *reader) addPartition(at place) {
	r.partitions = append(r.partitions, &partition{
		id: int32(len(r.partitions)), next: at, fetched: at, limit: math.MaxInt64, activeAt: time.Now().Round(0),
		foreign: !r.reads(len(r.partitions)),
	})
}

// adopt follows the cluster to new leaders and partitions.
func (r *reader) adopt(l layout) error {
	if r.id.differs(l.topic) {
		return positionLost("topic %s is not the one that was read (%s): it was deleted and created again, or the brokers are another cluster's; %s",
			r.topic, r.describeProgress(), resnapshot)
	}
	if len(l.leaders) < len(r.partitions) {
		// A broker can be behind the one that was asked last.
		return connectors.Retry(fmt.Errorf("topic %s has %d partitions, and had %d; if it was created again, %s",
			r.topic, len(l.leaders), len(r.partitions), resnapshot))
	}
	r.id = l.topic
	for len(r.partitions) < len(l.leaders) {
		r.addPartition(place{0, noEpoch})
	}
	for i, p := range r.partitions {
		p.leader = l.leaders[i]
	}
	return nil
}

func (r *reader) describeProgress() string {
	const mostListed = 8
	var text []byte
	for _, p := range r.partitions[:min(len(r.partitions), mostListed)] {
		text = fmt.Appendf(text, ", partition %d up to offset %d", p.id, p.next.offset)
	}
	if len(r.partitions) > mostListed {
		text = fmt.Appendf(text, ", and %d more", len(r.partitions)-mostListed)
	}
	return string(text[len(", "):])
}
