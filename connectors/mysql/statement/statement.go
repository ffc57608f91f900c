// Package statement finds which tables a logged statement may have changed. It reads only as
// much of the grammar as that takes, so syntax that it has never seen cannot hide a table.
package statement

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Logged is a statement as the binary log has it.
type Logged struct {
	Text string
	// Database is the session's default.
	Database string
	// Accessed lists the databases of every table that the statement used, through triggers,
	// views and functions too. It is empty where the server did not say.
	Accessed []string
	// UTF8 says that Text is in UTF-8.
	UTF8                           bool
	ANSIQuotes, NoBackslashEscapes bool
	// Staged says that it is logged when it starts, and again when it ends or fails.
	Staged bool
}

// Effect is the most that a statement can have done to a table.
type Effect uint8

// The effects, from least to most.
const (
	// None leaves the table as it was.
	None Effect = iota
	// Defines is DDL that keeps the rows, but for the columns that it Touches.
	Defines
	// Empties is TRUNCATE.
	Empties
	// Rewrites is DDL that may have changed rows.
	Rewrites
	// Replaces is DDL after which not even the columns are known.
	Replaces
	// Writes is a change of rows that was not logged as rows.
	Writes
)

// Name is a table, or with an empty Table, all tables of a database.
type Name struct{ Database, Table string }

func (n Name) String() string { return n.Database + "." + n.Table }

// Analysis is what a statement does.
type Analysis struct {
	effect Effect
	// names are affected; an empty Database is any.
	names   []Name
	changes []columnChange
	utf8    bool
}

// Analyse reads a statement.
func Analyse(s *Logged) Analysis {
	t := s.tokens()
	for len(t) > 0 && t.is(len(t)-1, ";") {
		t = t[:len(t)-1]
	}
	analysis := s.classify(t)
	if s.Staged {
		analysis.effect = Replaces
	}
	analysis.utf8 = s.UTF8
	return analysis
}

// DefinesIn reports whether the statement may have created, dropped or redefined a table of a wanted database.
func (a Analysis) DefinesIn(wanted func(database string) bool) bool {
	return a.effect != Empties && a.effect != Writes && slices.ContainsFunc(a.names, func(name Name) bool {
		return name.Database == "" || !a.utf8 && !isASCII(name.Database) || wanted(name.Database)
	})
}

// On returns the statement's effect on a table. foldCase says that the server ignores case in names.
func (a Analysis) On(table Name, foldCase bool) Effect {
	matches := func(written, name string) bool {
		if !a.utf8 && !isASCII(written) {
			return !isASCII(name)
		}
		return written == "" || written == name || foldCase && strings.EqualFold(written, name)
	}
	for _, name := range a.names {
		if matches(name.Database, table.Database) && matches(name.Table, table.Table) {
			return a.effect
		}
	}
	return None
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func (s *Logged) classify(t tokens) Analysis {
	switch {
	case t.is(0, "SET") && t.is(1, "STATEMENT"):
		return s.classify(t.after("FOR"))
	case len(t) == 0, t.is(0, "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE", "FLUSH", "SET", "INSTALL", "UNINSTALL"):
		return Analysis{}
	case t.is(0, "INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "WITH", "DO", "CALL", "("):
		return s.write()
	case t.is(0, "TRUNCATE"):
		return s.each(Empties, t[1:].without("TABLE"))
	case t.is(0, "CREATE", "ALTER", "DROP", "RENAME"):
		for i := 1; i < len(t); i++ {
			switch {
			case t.is(i, "TEMPORARY", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "USER", "ROLE", "TABLESPACE", "SERVER", "INSTANCE", "REFERENCE"):
				if t.is(i, "TEMPORARY") && t.after("SELECT") != nil {
					return s.write()
				}
				return Analysis{}
			case t.is(i, "TABLE", "TABLES"):
				return s.tableStatement(t[:i], t[i+1:])
			case t.is(i, "INDEX"):
				return s.each(Defines, t[i:].after("ON"))
			case t.is(i, "DATABASE", "SCHEMA"):
				if name := withoutIf(t[i+1:]); (t.is(0, "DROP") || t.is(2, "REPLACE")) && len(name) > 0 {
					return Analysis{effect: Replaces, names: []Name{{Database: name[0].text}}}
				}
				return Analysis{}
			}
		}
	}
	return Analysis{effect: Replaces, names: mentions(t)}
}

// write blames whole databases, since an account that can only read is not shown triggers.
func (s *Logged) write() Analysis {
	names := make([]Name, max(len(s.Accessed), 1))
	for i, database := range s.Accessed {
		names[i].Database = database
	}
	return Analysis{effect: Writes, names: names}
}

func mentions(t tokens) (names []Name) {
	for _, token := range t {
		if token.kind != symbol && token.text != "" {
			names = append(names, Name{Table: token.text})
		}
	}
	return names
}

// withoutIf drops IF EXISTS or IF NOT EXISTS.
func withoutIf(t tokens) tokens {
	if t.is(0, "IF") {
		return t.after("EXISTS")
	}
	return t
}

// name reads the table name that t starts with. If there is none, it is every table.
func (s *Logged) name(t tokens) (Name, tokens) {
	switch {
	case len(t) == 0 || t[0].kind == symbol:
		return Name{}, nil
	case len(t) > 2 && t.is(1, "."):
		return Name{t[0].text, t[2].text}, t[3:]
	}
	return Name{s.Database, t[0].text}, t[1:]
}

// each gives an effect to the table at the start of each list.
func (s *Logged) each(effect Effect, lists ...tokens) Analysis {
	names := make([]Name, len(lists))
	for i, list := range lists {
		names[i], _ = s.name(list)
	}
	return Analysis{effect: effect, names: names}
}

// tableStatement is given what comes before TABLE, and what comes after.
func (s *Logged) tableStatement(verb, rest tokens) Analysis {
	switch {
	case verb.is(0, "CREATE") && rest.after("SELECT") != nil:
		// It can call a function that writes.
		return s.write()
	case verb.is(0, "CREATE") && verb.is(2, "REPLACE"):
		return s.each(Replaces, rest)
	case verb.is(0, "CREATE"):
		return s.each(Defines, withoutIf(rest))
	case verb.is(0, "DROP"):
		return s.each(Replaces, withoutIf(rest).clauses()...)
	case verb.is(0, "RENAME"):
		var lists []tokens
		for _, pair := range withoutIf(rest).clauses() {
			_, to := s.name(pair)
			lists = append(lists, pair, to.after("TO"))
		}
		return s.each(Replaces, lists...)
	}
	analysis := s.alter(rest)
	if verb.after("IGNORE") != nil {
		// It drops the rows that a new unique index would refuse.
		analysis.effect = max(analysis.effect, Rewrites)
	}
	return analysis
}

// Excerpt is the start of the statement, for a message. Its strings, which may be secret, are left out.
func (s *Logged) Excerpt() string {
	const limit = 300
	var excerpt strings.Builder
	end := 0
	for _, token := range s.tokens() {
		if token.start > end && end > 0 {
			excerpt.WriteByte(' ')
		}
		if end = token.end; excerpt.Len() > limit {
			excerpt.WriteString("...")
			break
		}
		if token.kind == literal {
			excerpt.WriteString("'...'")
		} else {
			excerpt.WriteString(s.Text[token.start:min(token.end, token.start+limit)])
		}
	}
	return strings.ToValidUTF8(excerpt.String(), "?")
}
