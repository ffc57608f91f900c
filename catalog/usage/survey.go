package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/catalog/copies"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
)

// Survey is the usage of some datasets at one moment. Reading it takes a fixed number of queries for
// each batch of rows, and time that grows as they do.
type Survey struct {
	now   time.Time
	nodes map[int64]*node
	// at has the datasets by address, and claimed those without a folder by their claim.
	at      map[string][]*node
	claimed map[claim][]*node
	sight   sight
	// byJob sums up each job's outputs, and below what lies at or under each dataset's address.
	byJob map[client.Job]*Neighbours
	below map[string]*Neighbours
}

// node is a dataset that is not gone.
type node struct {
	holding
	name, connection, kind string
	writers                []client.Job
	reads                  []client.LastRead
	// feeds has the datasets that each of its readers makes from it.
	feeds      map[client.Job][]int64
	exempt     bool
	retirement int64
	seen       visibility
}

// ReadAll surveys every dataset that Service.CatchUp has come to.
func ReadAll(s store.Session, now time.Time) (*Survey, error) {
	return read(s, now, scope[int64]{all: true})
}

// ReadSome surveys some of those, and what shares a job or a path with them.
func ReadSome(s store.Session, now time.Time, ids ...int64) (*Survey, error) {
	near, err := withNeighbours(s, ids)
	if err != nil {
		return nil, err
	}
	return read(s, now, only(near))
}

func withNeighbours(s store.Session, ids []int64) ([]int64, error) {
	one := func(id *int64) []any { return []any{id} }
	siblings, err := among(s, "SELECT DISTINCT o.target FROM edges e JOIN edges o ON o.namespace = e.namespace AND o.job = e.job", "e.target", only(ids), one)
	holdings, failure := among(s, selectHolding, "dataset", only(ids), (*holding).fields)
	near, above := slices.Concat(ids, siblings), map[string]bool{}
	for some := range slices.Chunk(holdings, 100) {
		var args store.Args
		for _, h := range some {
			for address := range upward(h.address) {
				above[address] = true
			}
			// The digit 0 follows the slash.
			folder := strings.TrimSuffix(h.address, "/")
			args = append(args, folder+"/", folder+"0")
		}
		inside, err := store.Values[int64](s, "SELECT dataset FROM holdings WHERE "+strings.Repeat(" OR address > ? AND address < ?", len(some))[len(" OR "):], args...)
		near, failure = append(near, inside...), cmp.Or(failure, err)
	}
	outside, unread := among(s, "SELECT dataset FROM holdings", "address", only(slices.Collect(maps.Keys(above))), one)
	namesakes, unlisted := namesakesOf(s, holdings)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(near, outside, namesakes)))), cmp.Or(err, failure, unread, unlisted)
}

func read(s store.Session, now time.Time, in scope[int64]) (*Survey, error) {
	v := &Survey{now: now, nodes: map[int64]*node{}, at: map[string][]*node{}, claimed: map[claim][]*node{}}
	for _, step := range []func(store.Session, scope[int64]) error{v.readNodes, v.readEdges, v.readFlows, v.readReaders, v.readMarks, v.sight.read} {
		if err := step(s, in); err != nil {
			return nil, err
		}
	}
	v.sumUp()
	return v, nil
}

func (v *Survey) readNodes(s store.Session, in scope[int64]) error {
	const statement = `SELECT h.dataset, h.address, h.watched_since, h.storage, d.name, d.connection, COALESCE(c.type, '')
		FROM holdings h JOIN datasets d ON d.id = h.dataset AND d.gone = 0 LEFT JOIN connections c ON c.name = d.connection`
	nodes, err := among(s, statement, "h.dataset", in, func(n *node) []any { return append(n.fields(), &n.name, &n.connection, &n.kind) })
	for i := range nodes {
		n := &nodes[i]
		v.nodes[n.dataset], v.at[n.address] = n, append(v.at[n.address], n)
		if c := n.claim(); c != (claim{}) {
			v.claimed[c] = append(v.claimed[c], n)
		}
	}
	return err
}

func (v *Survey) readEdges(s store.Session, in scope[int64]) error {
	type edge struct {
		client.Job
		source, target int64
	}
	const statement = "SELECT namespace, job, part, source, target FROM edges"
	fields := func(e *edge) []any { return []any{&e.Namespace, &e.Name, &e.Part, &e.source, &e.target} }
	incoming, err := among(s, statement, "target", in, fields)
	outgoing := incoming
	if err == nil && !in.all {
		outgoing, err = among(s, statement, "source", in, fields)
	}
	for _, e := range incoming {
		if n := v.nodes[e.target]; n != nil {
			n.writers = append(n.writers, e.Job)
		}
	}
	for _, e := range outgoing {
		// A job that merges into a table, or compacts it, reads it for no one.
		if n := v.nodes[e.source]; n != nil && e.source != e.target {
			n.feed(client.Job{Namespace: e.Namespace, Name: e.Name}, e.target)
		}
	}
	return err
}

func (n *node) feed(reader client.Job, target int64) {
	if n.feeds == nil {
		n.feeds = map[client.Job][]int64{}
	}
	n.feeds[reader] = append(n.feeds[reader], target)
}

// readFlows adds what has no edge: the tables that policies and reports read, and the sinks that read no table or are not planned yet.
func (v *Survey) readFlows(s store.Session, _ scope[int64]) error {
	type flow struct {
		topology string
		client.Flow
	}
	const statement = "SELECT topology, flow FROM flows"
	fields := func(f *flow) []any { return []any{&f.topology, store.JSON(&f.Flow)} }
	unfed := map[string][]*node{}
	for _, n := range v.nodes {
		if name, _, _ := strings.Cut(n.storage.Writer, "/"); name != "" && len(n.writers) == 0 && !n.storage.Loose {
			unfed[name] = append(unfed[name], n)
		}
	}
	claiming, err := among(s, statement, "topology", only(slices.Collect(maps.Keys(unfed))), fields)
	serving, failure := store.List(s, statement+" WHERE policies > 0 OR INSTR(flow, ?) > 0", store.Args{[]byte(`"kind":"` + client.ReportNode + `"`)}, fields)
	var locations []client.Location
	for _, f := range slices.Concat(claiming, serving) {
		for _, part := range f.Nodes {
			if part.Shape != nil {
				locations = append(locations, part.Shape.Location)
			}
		}
	}
	placed, unread := datasets.PlacedAt(s, locations)
	each := func(f flow, visit func(client.Node, *node)) {
		for _, part := range f.Nodes {
			if part.Shape != nil && v.nodes[placed[part.Shape.Location].ID] != nil {
				visit(part, v.nodes[placed[part.Shape.Location].ID])
			}
		}
	}
	for _, f := range serving {
		each(f, func(part client.Node, n *node) {
			if part.Kind == client.TableNode {
				n.feed(client.Job{Name: f.topology}, 0)
			}
		})
	}
	for _, f := range claiming {
		each(f, func(part client.Node, n *node) {
			if part.Kind != client.TableNode {
				n.writers = append(n.writers, client.Job{Name: f.topology, Part: part.Name})
			}
		})
		for i := 0; i < len(unfed[f.topology]) && len(f.Nodes) == 0; i++ {
			n := unfed[f.topology][i]
			n.writers = append(n.writers, client.Job{Name: f.topology, Part: n.storage.Writer[len(f.topology)+1:]})
		}
	}
	return cmp.Or(err, failure, unread)
}

func (v *Survey) readReaders(s store.Session, in scope[int64]) error {
	type row struct {
		dataset int64
		client.LastRead
	}
	for by, statement := range map[string]string{
		client.SeenByEndpoint: "SELECT dataset, name, last_at FROM readers", client.SeenByLog: "SELECT dataset, reader, last_at FROM logged_reads",
	} {
		rows, err := among(s, statement, "dataset", in, func(r *row) []any { return []any{&r.dataset, &r.Reader, store.Time(&r.At)} })
		if err != nil {
			return err
		}
		for _, r := range rows {
			if n := v.nodes[r.dataset]; n != nil {
				r.By = by
				n.reads = append(n.reads, r.LastRead)
			}
		}
	}
	copied, err := copies.Reads(s)
	for id, reads := range copied {
		if n := v.nodes[id]; n != nil {
			n.reads = append(n.reads, reads...)
		}
	}
	return err
}

func (v *Survey) readMarks(s store.Session, in scope[int64]) error {
	exempt, err := datasets.Tagged(s, client.Keep)
	for _, id := range exempt {
		if n := v.nodes[id]; n != nil {
			n.exempt = true
		}
	}
	retired, failure := among(s, "SELECT dataset, retirement FROM retired", "dataset", in, func(r *[2]int64) []any { return []any{&r[0], &r[1]} })
	for _, r := range retired {
		if n := v.nodes[r[0]]; n != nil {
			n.retirement = r[1]
		}
	}
	return cmp.Or(err, failure)
}
