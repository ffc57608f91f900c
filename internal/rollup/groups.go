package rollup

import (
	"bytes"
	"slices"

	"millrace/internal/row"
)

const (
	maxGroups = 200_000
	// maxRemembered bounds the memory that spares looking at each row's dimensions anew.
	maxRemembered = 100_000
)

// all stands for every group, or every step, and none for the group of a row that is left out.
const all, none = -1, -2

// grouping sorts rows into the groups of one question.
type grouping struct {
	dimensions []*dimension
	by         []int
	groups     []group
	byKey      map[string]int32
	// remembered has the group of some rows' dimensions, as they are stored.
	remembered map[string]int32
	// closed says that rows of no known group are left out.
	closed bool
	fields [][]byte
	keys   [][]byte
	key    []byte
}

// group has the values of the dimensions that are grouped by: of equal ones, those with the least bytes.
type group struct {
	key    string
	values [][]byte
}

func (r *Report) newGrouping(filters, by []string) (g *grouping, err error) {
	width := len(r.Dimensions)
	g = &grouping{byKey: map[string]int32{}, remembered: map[string]int32{}, fields: make([][]byte, width), keys: make([][]byte, width)}
	if g.by, err = findAll("dimension", by, r.dimensionNames()); err != nil {
		return nil, err
	}
	if len(g.by) == 0 {
		g.groups, g.byKey[""] = []group{{}}, 0
	}
	g.dimensions, err = r.filtered(filters)
	return g, err
}

// of returns the group of a row's packed dimensions, or none.
func (g *grouping) of(packed []byte) (int32, error) {
	if known, found := g.remembered[string(packed)]; found {
		return known, nil
	}
	found, err := g.place(packed)
	if len(g.remembered) == maxRemembered {
		clear(g.remembered)
	}
	g.remembered[string(packed)] = found
	return found, err
}

func (g *grouping) place(packed []byte) (_ int32, err error) {
	row.Split(g.fields, packed)
	for i, d := range g.dimensions {
		if g.keys[i], err = d.key(g.keys[i][:0], g.fields[i:i+1]); err != nil || !d.admits(g.fields[i], g.keys[i]) {
			return none, err
		}
	}
	g.key = g.key[:0]
	for _, i := range g.by {
		g.key = append(g.key, g.keys[i]...)
	}
	at, known := g.byKey[string(g.key)]
	switch {
	case known:
	case g.closed:
		return none, nil
	case len(g.groups) == maxGroups:
		return none, mistakef("there are over %d groups; filter them, shorten the range, or group by fewer dimensions", maxGroups)
	default:
		at = int32(len(g.groups))
		g.groups = append(g.groups, group{string(g.key), make([][]byte, len(g.by))})
		g.byKey[g.groups[at].key] = at
	}
	for n, i := range g.by {
		if spelled := &g.groups[at].values[n]; !known || bytes.Compare(g.fields[i], *spelled) < 0 {
			*spelled = slices.Clone(g.fields[i])
		}
	}
	return at, nil
}

// keepOnly leaves the rows of all other groups out from now on.
func (g *grouping) keepOnly(kept []int32) {
	clear(g.byKey)
	clear(g.remembered)
	for _, at := range kept {
		g.byKey[g.groups[at].key] = at
	}
	g.closed = true
}

func (g *grouping) names() []string {
	names := []string{}
	for _, i := range g.by {
		names = append(names, g.dimensions[i].Name)
	}
	return names
}

// show returns a group's values by the names of their dimensions.
func (g *grouping) show(at int32) map[string]*string {
	if len(g.by) == 0 {
		return nil
	}
	shown := map[string]*string{}
	for n, i := range g.by {
		shown[g.dimensions[i].Name] = g.dimensions[i].show(g.groups[at].values[n])
	}
	return shown
}
