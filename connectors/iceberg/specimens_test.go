//go:build servers

package iceberg

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/row"
)

// specimen is a table for other engines to read, with the held rows that they should find.
type specimen struct {
	*writer
	// rows has each key's rows: one, or in a bag its copies.
	rows map[string][][]byte
	// lookUps are the columns by whose values rows are also looked for.
	lookUps []int
}

// specimen claims another table of the lake, with the lake's options as they are now.
func (l *lake) specimen(name string, layout connectors.Layout) *specimen {
	l.Helper()
	return &specimen{writer: l.sibling(name).claimed(layout), rows: map[string][][]byte{}, lookUps: []int{0}}
}

func (l *lake) sibling(name string) *lake {
	other := *l
	other.Table, other.CacheDir = ParseTableName(l.Table).Namespace+"."+strings.ReplaceAll(name, " ", "_"), l.TempDir()
	return &other
}

func (s *specimen) write(records ...connectors.Record) {
	s.Helper()
	s.apply(records...)
	s.expect(records...)
}

func (s *specimen) expect(records ...connectors.Record) {
	for _, r := range records {
		switch key := string(r.Key); {
		case s.isBag():
			s.rows[key] = slices.Repeat([][]byte{r.Key}, len(s.rows[key])+int(r.Weight))
		case r.Weight > 0:
			s.rows[key] = [][]byte{r.Value}
		default:
			delete(s.rows, key)
		}
	}
}

// stir makes commits to a table of keyedEvents, enough for merges and for deletes after them.
func (s *specimen) stir() *specimen {
	random := rand.New(rand.NewPCG(s.at.Epoch, 0))
	for range fanIn + 2 {
		var records []connectors.Record
		for _, id := range random.Perm(200)[:40] {
			if random.IntN(5) == 0 {
				records = append(records, s.drop(int64(id)))
			} else {
				records = append(records, s.event(int64(id), []string{"north", "south"}[random.IntN(2)], random.IntN(48)))
			}
		}
		s.write(records...)
	}
	s.lookUps = []int{0, 1}
	return s
}

// everyKind writes a table of each kind that the options and a view's changes can make.
func (l *lake) everyKind() []*specimen {
	events := keyedEvents()
	arranged := l.sibling("").partitionBy(events, "day(at)", "name").sortBy(events, "at desc").bloom(events, "id", "name")
	copied := *arranged
	copied.CopyOnWrite = true

	repartitioned := l.specimen("repartitioned", events).stir()
	repartitioned.partitionBy(events, "month(at)")
	repartitioned.writer = repartitioned.restart()

	log := l.sibling("").partitionBy(eventLayout(), "hour(at)").specimen("log", eventLayout())
	for id := range int64(2*fanIn + 1) {
		log.write(log.event(id, "a", int(id%2)))
	}

	bag := l.specimen("bag", layoutOf(nil, itemLayout().Columns...))
	bag.write(bag.record(3, intField(1), textField("a")), bag.record(1, intField(2), row.AppendNull(nil)))
	bag.write(bag.record(-1, intField(1), textField("a")))

	kept := l.sibling("").keepRows(events, "at", 100*time.Hour).specimen("kept", events)
	kept.setClock(60)
	kept.apply(kept.event(1, "expires", 0), kept.event(2, "stays", 50))
	kept.expect(kept.event(2, "stays", 50))
	kept.setClock(120)

	emptied := l.specimen("emptied", itemLayout())
	emptied.write(emptied.put(1, "a"))
	emptied.write(emptied.drop(1))

	long := l.sibling("").bloom(itemLayout(), "name").specimen("long values", itemLayout())
	long.write(long.put(1, "a"), long.put(2, incompressible(2*maxStatisticBytes)), long.put(3, "z"))
	long.lookUps = []int{1}

	return slices.Concat(l.evolvedKinds(), []*specimen{
		l.specimen("keyed", events).stir(), arranged.specimen("arranged", events).stir(), copied.specimen("copy on write", events).stir(),
		repartitioned.stir(), log, bag, kept, emptied, l.specimen("never written", itemLayout()), long, l.everyType(), l.oddNames(),
	})
}

func (l *lake) evolvedKinds() (specimens []*specimen) {
	for name, after := range ordersAfter {
		w, _ := l.sibling("orders " + name).evolve(after.view)
		s := &specimen{writer: w, rows: map[string][][]byte{}}
		must(l, after.each(w.layout)(func(packed []byte, _ int64) error {
			s.expect(w.record(1, packed))
			return nil
		}))
		for i := range w.columns {
			s.lookUps = append(s.lookUps, i)
		}
		specimens = append(specimens, s)
	}
	return specimens
}

func (l *lake) everyType() *specimen {
	cases, layout := typeCases(), layoutOf([]int{0}, row.Column{Name: "id", Type: bigint})
	for _, c := range cases {
		c.source.Nullable = true
		layout.Columns = append(layout.Columns, row.Column{Name: "a_" + c.name, Type: c.source, Computed: c.name == "sum"})
	}
	filtered := []string{"a_signed", "a_d9", "a_d18", "a_d36", "a_enum"}
	s := l.sibling("").bloom(layout, filtered...).specimen("every type", layout)
	s.lookUps = s.Bloom
	for id := range 7 {
		fields := [][]byte{intField(int64(id))}
		for _, c := range cases {
			if fields = append(fields, row.AppendNull(nil)); id < len(c.samples) {
				fields[len(fields)-1] = c.samples[id].field
			}
		}
		s.write(s.record(1, fields...))
	}
	return s
}

func (l *lake) oddNames() *specimen {
	layout, fields := itemLayout(), [][]byte{intField(1), textField("a")}
	for i, name := range []string{"count(*)", "a.b", "1st", "名前", "a b"} {
		layout.Columns, fields = append(layout.Columns, row.Column{Name: name, Type: text}), append(fields, textField(fmt.Sprint(i)))
	}
	s := l.specimen("odd names", layout)
	s.write(s.record(1, fields...))
	return s
}

// everySpecimen has each kind in a local folder, and one that uses most options in S3.
func everySpecimen(t *testing.T) []*specimen {
	events := keyedEvents()
	remote := restLake(t).partitionBy(events, "day(at)").sortBy(events, "name").bloom(events, "id")
	return append(newLake(t).everyKind(), remote.specimen("remote", events).stir())
}
