package planner

import (
	"slices"
	"time"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/topology"
)

// Syntax is a view's tree, for those who translate it. It knows the places that the tree does not.
type Syntax struct {
	Statement sqlparser.TableStatement
	parsed    *binder
}

// Parse returns nil for SQL that is not one SELECT. Plan is what says why.
func Parse(sql topology.Text) *Syntax {
	b := &binder{sql: sql}
	if statement := b.parse(); statement != nil {
		return &Syntax{statement, b}
	}
	return nil
}

// Find returns the place of a word or a dotted name in a statement's first SELECT, or else of that SELECT.
// It looks first in the clause whose keyword is the given token, such as sqlparser.WHERE.
func (s *Syntax) Find(in sqlparser.TableStatement, clause int, parts ...string) topology.Pos {
	own := s.parsed.placeOf(in)
	for _, spelling := range [][]string{parts, parts[len(parts)-1:]} {
		for _, near := range []tokens{own.clause(clause), own} {
			if at := near.find(spelling...); at != near.find() {
				return s.parsed.sql.At(at)
			}
		}
	}
	return s.parsed.sql.At(own.find())
}

// Spelling returns the first of some synonyms that a statement's first SELECT has, or else the first of them.
func (s *Syntax) Spelling(in sqlparser.TableStatement, synonyms ...string) string {
	own := s.parsed.placeOf(in)
	return synonyms[max(0, slices.IndexFunc(synonyms, func(word string) bool { return own.find(word) != own.find() }))]
}

// ItemName is the name of a column of the select list.
func (s *Syntax) ItemName(in *sqlparser.Select, index int, item *sqlparser.AliasedExpr) string {
	places := s.parsed.places[in].selectItems()
	if item.As.IsEmpty() && !sqlparser.IsColName(item.Expr) && index < len(places) && len(places[index]) > 1 {
		return s.parsed.sql.Value[places[index][0].start:places[index][len(places[index])-1].end]
	}
	return item.ColumnName()
}

// Window reads a call of TUMBLE or HOP. It is not ok for any other node.
func Window(node sqlparser.Expr) (at sqlparser.Expr, size, step time.Duration, ok bool) {
	call, ok := node.(*sqlparser.FuncExpr)
	if !ok || !isWindowStart(call) {
		return nil, 0, 0, false
	}
	size, step, err := windowSpans(call)
	if err != nil {
		return nil, 0, 0, false
	}
	return call.Exprs[0], size, step, true
}

// LooksUp reports whether a SELECT has a LOOKUP hint.
func LooksUp(s *sqlparser.Select) bool { return len(hintedAliases(s.Comments)) > 0 }

// ReadsClock reports whether a node is NOW() or one of its kin.
func ReadsClock(node sqlparser.Expr) bool { return clockFunction(node) != "" }
