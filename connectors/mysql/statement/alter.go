package statement

import (
	"slices"
	"strings"
)

// columnChange adds a column if old is empty, drops one if name is, and otherwise redefines one.
type columnChange struct {
	old, name string
	// optional says that it does nothing if the column is there already, or is not.
	optional bool
	first    bool
	after    string
}

// alter reads what follows ALTER TABLE.
func (s *Logged) alter(t tokens) Analysis {
	table, actions := s.name(withoutIf(t))
	switch {
	case actions.is(0, "WAIT") && len(actions) > 1:
		actions = actions[2:]
	case actions.is(0, "NOWAIT"):
		actions = actions[1:]
	}
	a := Analysis{effect: Defines, names: []Name{table}}
	for _, action := range actions.clauses() {
		switch {
		case action.is(0, "EXCHANGE", "CONVERT") && action.is(1, "PARTITION", "TABLE"):
			other, _ := s.name(action.after("TABLE"))
			return Analysis{effect: Replaces, names: []Name{table, other}}
		case action.is(0, "RENAME") && !action.is(1, "COLUMN", "INDEX", "KEY"):
			other, _ := s.name(action[1:].without("TO", "AS"))
			return Analysis{effect: Replaces, names: []Name{table, other}}
		case action.is(0, "PARTITION"), action.is(1, "PARTITION", "PARTITIONING"):
			// Its own list of partitions is all that can follow.
			if action.is(0, "DROP", "TRUNCATE", "DISCARD", "IMPORT", "REPAIR") {
				a.effect = max(a.effect, Rewrites)
			}
			return a
		}
		effect, changes := readAction(action)
		a.effect, a.changes = max(a.effect, effect), append(a.changes, changes...)
	}
	return a
}

// harmless start the actions that change neither rows nor the order of columns.
var harmless = strings.Fields(`ALGORITHM LOCK ALTER FORCE DISABLE ENABLE WITH WITHOUT AUTO_INCREMENT AUTOEXTEND_SIZE AVG_ROW_LENGTH
	CHARACTER CHARSET CHECKSUM COLLATE COMMENT COMPRESSION DEFAULT ENCRYPTION KEY_BLOCK_SIZE MAX_ROWS MIN_ROWS PACK_KEYS ROW_FORMAT
	STATS_AUTO_RECALC STATS_PERSISTENT STATS_SAMPLE_PAGES TABLESPACE`)

var constraints = []string{"INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "CONSTRAINT", "PRIMARY", "FOREIGN", "CHECK"}

func readAction(action tokens) (effect Effect, changes []columnChange) {
	// Until a new key or cascade, rows may have been and done what it rules out.
	if effect = Defines; action.after("PRIMARY") != nil || action.after("REFERENCES").after("CASCADE", "NULL") != nil {
		effect = Rewrites
	}
	switch {
	case len(action) == 0, action.is(0, harmless...), action.is(0, "ADD", "DROP", "RENAME") && action.is(1, constraints...):
		return effect, nil
	case action.is(0, "ENGINE") && action.after("InnoDB") != nil:
		return effect, nil
	case action.is(0, "ENGINE", "CONVERT", "DISCARD", "IMPORT"):
		return Rewrites, nil
	case !action.is(0, "ADD", "DROP", "MODIFY", "CHANGE", "RENAME"), action.after("PARTITION", "PARTITIONING", "VERSIONING") != nil:
		return Replaces, nil
	}
	rest := action[1:].without("COLUMN")
	optional, definitions := rest.is(0, "IF"), []tokens{withoutIf(rest)}
	if list := definitions[0]; list.is(0, "(") && len(list) > 2 {
		definitions = list[1 : len(list)-1].clauses()
	}
	for _, definition := range definitions {
		if definition.is(0, constraints...) {
			continue
		}
		change, ok := readChange(strings.ToUpper(action[0].text), definition)
		if !ok {
			return Replaces, nil
		}
		change.optional = optional
		changes = append(changes, change)
	}
	return effect, changes
}

func readChange(verb string, t tokens) (change columnChange, ok bool) {
	take := func() (name string) {
		if ok = len(t) > 0 && t[0].kind != symbol && t[0].text != ""; ok {
			name, t = t[0].text, t[1:]
		}
		return name
	}
	switch name := take(); verb {
	case "ADD":
		change.name = name
	case "DROP":
		change.old = name
	case "MODIFY":
		change.old, change.name = name, name
	default:
		if verb == "RENAME" {
			t = t.without("TO")
		}
		change.old, change.name = name, take()
	}
	switch last := len(t) - 1; {
	case last > 0 && t.is(last-1, "AFTER"):
		change.after = t[last].text
	case last >= 0 && t.is(last, "FIRST"):
		change.first = true
	}
	return change, ok
}

func indexOf(columns []string, name string) int {
	return slices.IndexFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
}

// Reshape returns a table's columns after the statement, or nil if they cannot be told from those before it.
// As in the server, drops and renames all refer to the old columns, and then additions and moves go in order.
func (a Analysis) Reshape(before []string) []string {
	if a.effect == Replaces || before == nil {
		return nil
	}
	after := slices.Clone(before)
	for _, change := range a.changes {
		switch i := indexOf(before, change.old); {
		case i >= 0:
			after[i] = change.name
		case change.old != "" && !change.optional:
			return nil
		}
	}
	after = slices.DeleteFunc(after, func(name string) bool { return name == "" })
	for _, change := range a.changes {
		at := indexOf(after, change.name)
		switch added := change.old == ""; {
		case added && at < 0:
			at, after = len(after), append(after, change.name)
		case added && !change.optional:
			return nil
		case added, at < 0:
			continue
		}
		if !change.first && change.after == "" {
			continue
		}
		after = slices.Delete(after, at, at+1)
		if at = indexOf(after, change.after); at < 0 && !change.first {
			return nil
		}
		after = slices.Insert(after, at+1, change.name)
	}
	return after
}

// Touches reports whether the statement may have given the column of that name other values.
func (a Analysis) Touches(column string, columns []string) bool {
	return slices.ContainsFunc(a.changes, func(change columnChange) bool {
		if change.old == "" && change.optional && indexOf(columns, change.name) >= 0 {
			return false
		}
		return strings.EqualFold(change.old, column) || strings.EqualFold(change.name, column)
	})
}

// Redefines reports whether the statement gives any column a new definition, from which another may be generated.
func (a Analysis) Redefines() bool {
	return slices.ContainsFunc(a.changes, func(change columnChange) bool { return change.old != "" && change.name != "" })
}
