package registry

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"millrace/catalog/datasets"
	"millrace/catalog/health"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// Transfer is a connection, or a topology with its policies, on its way to another catalog.
type Transfer struct {
	// Definition is the current version, and Uses what that needs.
	client.Definition
	Uses needs `json:"uses"`
	// Earlier has the versions before it, the oldest first.
	Earlier []earlier `json:"earlier"`
	// Address is a connection's, and Flow a topology's.
	Address string      `json:"address,omitempty"`
	Flow    client.Flow `json:"flow,omitzero"`
	// Beside has the topologies of its own catalog that write where it does.
	Beside []string `json:"beside,omitempty"`
}

type earlier struct {
	client.Definition
	Uses needs `json:"uses"`
}

// Transfers lists the current definitions of a kind.
func Transfers(s store.Session, kind string, paging client.Paging) (client.Page[Transfer], error) {
	page, err := store.ByName(s, paging, selectVersion+areCurrent+"WHERE d.kind = ? AND d.name > ? ORDER BY d.name", store.Args{kind},
		func(t *Transfer) []any { return append(summaryFields(&t.Definition), &t.Text, store.JSON(&t.Uses)) }, func(t Transfer) string { return t.Name })
	for i := 0; i < len(page.Items) && err == nil; i++ {
		err = page.Items[i].fill(s)
	}
	return page, err
}

func (t *Transfer) fill(s store.Session) (err error) {
	t.Earlier, err = store.List(s, selectVersion+"WHERE kind = ? AND name = ? AND version < ? ORDER BY version", store.Args{t.Kind, t.Name, t.Version},
		func(e *earlier) []any { return append(summaryFields(&e.Definition), &e.Text, store.JSON(&e.Uses)) })
	if err != nil || t.Kind == client.KindConnection {
		_, failure := s.Scan("SELECT address FROM connections WHERE name = ?", store.Args{t.Name}, &t.Address)
		return cmp.Or(err, failure)
	}
	known, err := health.Lookup(s, t.Name)
	if known != nil {
		t.Flow = known.Flow
	}
	for _, output := range outputsOf(t.Flow) {
		writers, failure := datasets.WritersAt(s, output.Location)
		t.Beside, err = append(t.Beside, writers...), cmp.Or(err, failure)
	}
	return err
}

// Connections lists those that a topology uses.
func (t Transfer) Connections() []string { return slices.Sorted(maps.Keys(t.Uses)) }

// NamesIn lists the datasets that a topology spells.
func (s *Service) NamesIn(t Transfer) (names []string) {
	for _, mention := range s.mentionsIn(t.Text) {
		names = append(names, mention.Name)
	}
	return names
}

// Fits reports whether this catalog has the definition already, or else what speaks against taking it.
func (s *Service) Fits(read store.Session, t Transfer) (has bool, clash string, _ error) {
	ours, err := latest(read, t.Kind, t.Name)
	switch {
	case err != nil:
	case t.Kind == client.KindConnection:
		var address string
		_, err = read.Scan("SELECT address FROM connections WHERE name = ?", store.Args{t.Name}, &address)
		if address != "" && t.Address != "" && address != t.Address {
			clash = "it leads to " + address + " here, and to " + t.Address + " there; register one of them under another name"
		} else if ours.exists() && ours.Text != t.Text {
			clash = "its settings differ; see `millrace catalog get connection/" + t.Name + "` on each, and make them the same"
		}
	case ours.exists() && (ours.Text != t.Text || ours.Owner != t.Owner):
		clash = "it is another topology here, or another version; apply the same to both, or give one another name"
	case !ours.exists():
		clash, err = s.obstacleTo(read, t)
	}
	return ours.exists(), clash, err
}

func (s *Service) obstacleTo(read store.Session, t Transfer) (string, error) {
	if known, err := health.Lookup(read, t.Name); err != nil || known != nil {
		return "a topology of that name is run from a file here", err
	}
	outputs := outputsOf(t.Flow)
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		writers, err := datasets.WritersAt(read, outputs[name].Location)
		if err != nil {
			return "", err
		}
		if at := slices.IndexFunc(writers, func(writer string) bool { return !slices.Contains(t.Beside, writer) }); at >= 0 {
			return "its " + name + " writes where topology " + writers[at] + " does here", nil
		}
	}
	for _, name := range s.NamesIn(t) {
		alias, err := datasets.AliasOf(read, name)
		if err != nil || alias.Author != "" && (alias.State == client.NameDropped || alias.Target != cmp.Or(t.Uses.targets()[name], name)) {
			return "it uses the name " + name + ", which here is dropped or stands for another dataset", err
		}
	}
	return "", nil
}

// Take stores a definition with its history, after any that its name has had here. It runs already, so no quota, bar or gate holds it back.
func (s *Service) Take(tx store.Session, t Transfer) error {
	old, err := latest(tx, t.Kind, t.Name)
	for _, e := range t.Earlier {
		old.Version++
		err = cmp.Or(err, insert(tx, version{e.Definition, e.Uses}, old.Version))
	}
	if err != nil {
		return err
	}
	taken := change{old: old, next: version{t.Definition, t.Uses}}
	taken.next.Version = old.Version + 1
	if t.Kind == client.KindConnection {
		return s.store(tx, taken, client.Flow{})
	}
	doc, err := topology.ReadDocument(t.Name, []byte(t.Text))
	if errors.As(err, new(topology.Problems)) {
		return web.NewProblem(http.StatusFailedDependency, err.Error())
	}
	// Its connections are left out, which is a mistake that does not bear on its placement.
	parsed, _ := topology.Source{Content: []byte(t.Text), Stored: true, Offline: true}.Parse(s.Lookup)
	taken.placement = parsed.Placement
	policies, err := policyChanges(tx, taken.next, doc.Entries("policies"))
	for _, c := range append([]change{taken}, policies...) {
		c.next.Author, c.next.At = t.Author, t.At
		if err == nil {
			err = s.store(tx, c, t.Flow)
		}
	}
	return err
}
