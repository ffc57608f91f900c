package plan

import (
	"encoding/json"
	"maps"
	"slices"
)

// Inventory is what a state holds. Its JSON form is a stored format.
type Inventory struct {
	// Tables is by Table.ID.
	Tables map[string]Holding `json:"tables"`
	// Parts has the ID of each stored relation, index, derived relation and view that follows its tables.
	Parts map[string]bool `json:"parts"`
}

// Holding is how a state holds a table.
type Holding struct {
	// Rows is the ID of one of its copies, which has these Fields.
	Rows   string   `json:"rows,omitempty"`
	Fields []string `json:"fields"`
	// Lacks lists those of the fields that are NULL until the table has been copied again.
	Lacks []string `json:"lacks,omitempty"`
	// Whole says that it has been copied, Fresh that another copy is under way, and Stale that one is to begin.
	Whole bool `json:"whole,omitempty"`
	Fresh bool `json:"fresh,omitempty"`
	Stale bool `json:"stale,omitempty"`
}

// Holding is how the table is held once it has been copied.
func (t *Table) Holding() Holding {
	h := Holding{Fields: t.Fields, Whole: true}
	if len(t.Copies) > 0 {
		h.Rows = t.Copies[0].ID
	}
	return h
}

// Parts lists the IDs of what is stored of a relation.
func (r *Relation) Parts() (ids []string) {
	if r.Stored {
		ids = append(ids, r.ID)
	}
	for _, index := range r.Indexes {
		ids = append(ids, index.ID)
	}
	return ids
}

// Inventory is what a state holds once it has caught up with the plan.
func (p *Plan) Inventory() Inventory {
	held := Inventory{Tables: map[string]Holding{}, Parts: map[string]bool{}}
	add := func(copies []*Relation) {
		for _, relation := range copies {
			for _, id := range relation.Parts() {
				held.Parts[id] = true
			}
		}
	}
	for _, table := range p.Tables {
		held.Tables[table.ID] = table.Holding()
		add(table.Copies)
	}
	for _, derived := range p.Derived {
		held.Parts[derived.ID] = true
		add(derived.Copies)
	}
	for _, view := range p.Views {
		held.Parts[view.ID] = true
	}
	return held
}

// Has reports whether all that is stored of a relation is held.
func (held Inventory) Has(r *Relation) bool {
	return !slices.ContainsFunc(r.Parts(), func(id string) bool { return !held.Parts[id] })
}

// Missing returns the fields of a table that only its source can give.
func (held Inventory) Missing(t *Table) []string {
	h := held.Tables[t.ID]
	return slices.DeleteFunc(slices.Clone(t.Fields), func(field string) bool {
		return slices.Contains(h.Fields, field) && !slices.Contains(h.Lacks, field)
	})
}

// Rewinds returns the sources that a state with this inventory must read from their start to serve the plan, given
// that some must. All that has come from them is then computed again. Any other source can have a table copied again.
func (p *Plan) Rewinds(held Inventory, forced ...string) []string {
	rewound := map[string]bool{}
	for _, source := range forced {
		rewound[source] = true
	}
	var streams []string
	for _, t := range p.Tables {
		_, known := held.Tables[t.ID]
		switch {
		case t.Schema.Stream:
			streams = append(streams, t.Source)
			if !known || slices.ContainsFunc(t.Copies, func(r *Relation) bool { return !held.Has(r) }) {
				rewound[t.Source] = true
			}
		case t.Declared && !t.Schema.Remote && (!known || len(held.Missing(t)) > 0 || !held.Tables[t.ID].Whole && held.Tables[t.ID].Rows != t.Holding().Rows):
			rewound[t.Source] = true
		}
	}
	// What is computed from streams cannot be had from the state, so to lose it is to read them all again.
	lose := func(sources []string, lost bool) {
		if lost || slices.ContainsFunc(sources, func(source string) bool { return rewound[source] }) {
			for _, source := range sources {
				if slices.Contains(streams, source) {
					rewound[source] = true
				}
			}
		}
	}
	for known := -1; known != len(rewound); {
		known = len(rewound)
		for _, d := range p.Derived {
			lose(d.Sources, d.Forgets && !held.Parts[d.ID] || slices.ContainsFunc(d.Copies, func(r *Relation) bool { return r.Forgets && !held.Has(r) }))
		}
		for _, view := range p.Views {
			lose(view.Sources, view.Forgets && !held.Parts[view.ID])
		}
	}
	return slices.Sorted(maps.Keys(rewound))
}

// Reads reports whether any of some sources is among those that a view or a derived relation reads.
func Reads(sources, some []string) bool {
	return slices.ContainsFunc(sources, func(source string) bool { return slices.Contains(some, source) })
}

// StreamsOf returns those of a view's sources that are streams.
func (p *Plan) StreamsOf(view *View) (streams []string) {
	for _, t := range p.Tables {
		if t.Schema.Stream && slices.Contains(view.Sources, t.Source) {
			streams = append(streams, t.Source)
		}
	}
	return streams
}

// String is the JSON form.
func (held Inventory) String() string {
	// Strings and flags always encode.
	text, _ := json.Marshal(held)
	return string(text)
}
