package usage

import (
	"path"

	"millrace/catalog/store"
)

// Twin is a dataset that may hold another's data: at its address, under its claim or, if that is only files, around it.
type Twin struct {
	ID   int64
	Name string
	// Same says that the two are one table, reached by two connections.
	Same bool
}

// claim tells a sink's data on a server that connections know by different host names. One that has moved on leaves an earlier fence behind.
type claim struct {
	name, writer, id string
	fence            uint64
}

// claim is zero for what no sink has written, and for what lies in a folder, whose address is enough.
func (h holding) claim() claim {
	if h.storage.Writer == "" || h.storage.Path != "" {
		return claim{}
	}
	return claim{path.Base(h.address), h.storage.Writer, h.storage.ID, h.storage.Fence}
}

// namesakesOf returns the datasets that could have the claim of one of some.
func namesakesOf(s store.Session, holdings []holding) (ids []int64, _ error) {
	names := map[string]bool{}
	for _, h := range holdings {
		if name := h.claim().name; name != "" {
			names[name] = true
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	written, err := store.List(s, "SELECT dataset, address FROM holdings WHERE INSTR(storage, ?) > 0", store.Args{[]byte(`"writer":`)},
		func(h *holding) []any { return []any{&h.dataset, &h.address} })
	for _, h := range written {
		if names[path.Base(h.address)] {
			ids = append(ids, h.dataset)
		}
	}
	return ids, err
}

// addTwins also counts them, and the datasets around it, among those of its path.
func (v *Survey) addTwins(f *Facts, n *node) {
	for address := range upward(n.address) {
		for _, other := range v.at[address] {
			if f.Path.add(other.alone()); other != n && (address == n.address || n.storage.Loose) {
				same := !n.storage.Loose && !other.storage.Loose && n.storage.ID != "" && n.storage.ID == other.storage.ID
				f.Twins = append(f.Twins, Twin{other.dataset, other.name, same})
			}
		}
	}
	for _, other := range v.claimed[n.claim()] {
		if other.address != n.address {
			f.Path.add(other.alone())
			f.Twins = append(f.Twins, Twin{other.dataset, other.name, true})
		}
	}
}

// Keeper names a twin that maintains a dataset: itself by another connection or, if it is only files, a table of
// another catalog or what another engine's job writes. It may be "".
func (v *Survey) Keeper(f *Facts) string {
	for _, twin := range f.Twins {
		other := v.nodes[twin.ID]
		if twin.Same && len(other.writers) > 0 || f.Storage.Loose && !other.storage.Loose && (len(other.writers) > 0 || !other.watchedSince.IsZero()) {
			return twin.Name
		}
	}
	return ""
}
