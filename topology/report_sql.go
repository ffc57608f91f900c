package topology

import (
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/client"
)

// statement is SQL that is made of the user's fragments. Each of its bytes stands somewhere in the file, so
// that the planner's mistakes point at what was written.
type statement struct{ Text }

// say adds words of ours, on behalf of what stands at a place.
func (s *statement) say(at Pos, words string) {
	s.Value, s.places = s.Value+words, append(s.places, slices.Repeat([]place{{int32(at.Line), int32(at.Column)}}, len(words))...)
}

func (s *statement) quote(fragment Text) {
	s.Value += fragment.Value
	for i := range len(fragment.Value) {
		at := fragment.At(i)
		s.places = append(s.places, place{int32(at.Line), int32(at.Column)})
	}
}

// enclose adds a fragment so that no word of it can end the clause that it is in.
func (s *statement) enclose(fragment Text) {
	if fragment = fragment.trimmed(); columnPattern.MatchString(fragment.Value) {
		s.column(fragment)
		return
	}
	s.say(fragment.Pos, "(")
	s.quote(fragment)
	s.say(fragment.At(len(fragment.Value)), ")")
}

// column adds a bare word, which is a name even if it is reserved, unless it is a number.
func (s *statement) column(name Text) {
	if strings.Trim(name.Value, "0123456789") == "" {
		s.quote(name)
	} else {
		s.say(name.Pos, identifier(name.Value))
	}
}

func identifier(name string) string { return sqlparser.String(sqlparser.NewIdentifierCI(name)) }

func (s *statement) list(fragments []Text) {
	for i, fragment := range fragments {
		s.say(fragment.Pos, ", "[:min(2*i, 2)])
		s.enclose(fragment)
	}
}

var callStarts = map[string]string{client.CountMeasure: "COUNT(", client.SumMeasure: "SUM(", client.DistinctMeasure: "COUNT(DISTINCT "}

func (s *statement) call(a aggregate) {
	switch s.say(a.at, callStarts[a.kind]); {
	case len(a.arguments) == 0:
		s.say(a.at, "*")
	case len(a.arguments) == 1 && !columnPattern.MatchString(a.arguments[0].Value):
		s.quote(a.arguments[0])
	default:
		s.list(a.arguments)
	}
	s.say(a.at, ")")
}

// selectKeys begins with the minute and the dimensions, which aliasOf names.
func (r *Report) selectKeys(aliasOf func(dimension int) string) *statement {
	s := &statement{Text{Pos: r.Name.Pos}}
	s.say(r.Time.Pos, "SELECT TUMBLE(")
	s.enclose(r.Time)
	s.say(r.Time.Pos, ", '1m') AS minute")
	for i, d := range r.Dimensions {
		if s.say(d.Name.Pos, ", "); d.sql != nil {
			s.enclose(*d.sql)
		} else {
			s.column(d.Name)
		}
		if alias := aliasOf(i); d.sql != nil || alias != d.Name.Value {
			s.say(d.Name.Pos, " AS "+identifier(alias))
		}
	}
	return s
}

// finish groups by the minute, the dimensions, and so many columns more.
func (r *Report) finish(s *statement, more int) Text {
	names := strings.SplitN(r.From.Value, ".", 2)
	if r.fromLake {
		names = strings.Split(r.From.Value, ".")
	}
	for i, name := range names {
		names[i] = identifier(name)
	}
	if s.say(r.From.Pos, "\nFROM "+strings.Join(names, ".")); r.where.Value != "" {
		s.say(r.where.Pos, "\nWHERE ")
		s.enclose(r.where)
	}
	s.say(r.Time.Pos, "\nGROUP BY 1")
	for i := range len(r.Dimensions) + more {
		at := r.Name.Pos
		if i < len(r.Dimensions) {
			at = r.Dimensions[i].Name.Pos
		}
		s.say(at, fmt.Sprint(", ", i+2))
	}
	return s.Text
}

// compose returns the report's view, and gives each part its SQL. That has none of the report's own names, so
// renaming a measure or a dimension leaves the history as it is.
func (r *reportReader) compose() View {
	for i := range r.Parts {
		p, s := &r.Parts[i], r.selectKeys(func(dimension int) string { return fmt.Sprint("d", dimension) })
		if p.kind != client.DistinctMeasure {
			s.say(p.at, ", ")
			s.call(p.aggregate)
			s.say(p.at, " AS v0")
			p.SQL = r.finish(s, 0)
			continue
		}
		for n, argument := range p.arguments {
			s.say(argument.Pos, ", ")
			s.enclose(argument)
			s.say(argument.Pos, fmt.Sprint(" AS v", n))
		}
		p.SQL = r.finish(s, len(p.arguments))
	}
	s := r.selectKeys(func(dimension int) string { return r.Dimensions[dimension].Name.Value })
	for _, m := range r.Measures {
		if s.say(m.Name.Pos, ",\n  "); m.factor.Value != "" {
			s.say(m.factor.Pos, m.factor.Value+" * ")
		}
		if s.call(m.terms[0]); m.Divisor >= 0 {
			s.say(m.terms[1].at, " / ")
			s.call(m.terms[1])
		}
		s.say(m.Name.Pos, " AS "+identifier(m.Name.Value))
	}
	sql := r.finish(s, 0)
	return View{Name: r.Name, SQL: sql, Written: strings.NewReplacer(r.expansions...).Replace(sql.Value)}
}
