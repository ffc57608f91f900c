package planner

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/expr"
	"millrace/topology"
)

// Limits on one view. MySQL's own on tables is the same.
const (
	maxInputs  = 61
	maxNesting = 200
	maxSelects = 5000
)

// binder resolves the names in one view's SQL.
type binder struct {
	*planner
	// reporter is nil unless the SQL is bound for a report.
	reporter *reporter
	name     string
	sql      topology.Text
	tokens   tokens
	// places holds the tokens of each SELECT.
	places map[*sqlparser.Select]tokens
	// clocked says that the SQL reads the time of day.
	clocked bool

	mistakes topology.Problems
	// failed is also set by a mistake that is reported elsewhere, as in a view that this one reads.
	failed   bool
	selects  int
	server   serverSQL
	mentions mentions
}

var syntaxPosition = regexp.MustCompile(`(?s) at position (\d+).*`)

func (b *binder) fail(offset int, format string, args ...any) {
	b.failed = true
	b.mistakes.Add(b.sql.At(offset), format, args...)
}

func (b *binder) parse() sqlparser.TableStatement {
	parser, err := sqlparser.New(sqlparser.Options{MySQLServerVersion: "8.4.0"})
	if err != nil {
		b.fail(0, "%v", err)
		return nil
	}
	b.tokens = tokenize(parser, b.sql.Value)
	if deep := slices.IndexFunc(b.tokens, func(t token) bool { return t.depth >= maxNesting }); deep >= 0 {
		b.fail(b.tokens[deep].start, "parentheses nest more than %d deep", maxNesting)
		return nil
	}
	text := b.sql.Value
	if last := len(b.tokens) - 1; last > 0 && b.tokens[last].kind == ';' {
		// The parser would take a comment after it for a second statement.
		text = text[:b.tokens[last].end]
	}
	folded := fold(text, b.tokens)
	parsed, err := parser.ParseStrictDDL(folded.text)
	if err != nil {
		b.failSyntax(err, folded)
		return nil
	}
	statement, ok := parsed.(sqlparser.TableStatement)
	if !ok {
		b.fail(b.tokens.find(), "a view must be one SELECT")
		return nil
	}
	b.placeSelects(statement)
	return statement
}

func (b *binder) failSyntax(err error, folded folding) {
	match := syntaxPosition.FindStringSubmatch(err.Error())
	if match == nil {
		b.fail(b.tokens.find(";"), "a view must be one SELECT")
		return
	}
	position, _ := strconv.Atoi(match[1])
	position = folded.offset(position)
	for i, t := range b.tokens {
		if t.end >= position-1 && strings.Contains(match[0], " near ") || t.end == position-1 && t.end < len(b.sql.Value) {
			if r, size := utf8.DecodeRuneInString(b.sql.Value[t.start:]); size > 1 {
				b.fail(t.start, "SQL syntax error at the character %#U; type a plain space or quote in its place, or put a name that has it in `backticks`", r)
			} else {
				b.fail(t.start, "SQL syntax error at or just before %q; %s", t.text, syntaxRemedy(b.tokens[:i+1]))
			}
			return
		}
	}
	b.fail(len(strings.TrimSpace(b.sql.Value))-1, "SQL syntax error at the end; the statement is not complete")
}

// syntaxRemedy takes the tokens up to the one at fault.
func syntaxRemedy(read tokens) string {
	for _, t := range read[max(len(read)-2, 0):] {
		switch strings.ToLower(t.text) {
		case "seconds", "minutes", "hours", "days", "weeks", "months", "years":
			return "an INTERVAL's unit is singular, as in INTERVAL 7 DAY"
		case "intersect", "except":
			return "write INTERSECT with EXISTS, and EXCEPT with NOT EXISTS"
		case "full", "outer":
			return "write a FULL JOIN as a LEFT JOIN, UNION ALL, and the unmatched rows of a RIGHT JOIN"
		}
	}
	last := read[len(read)-1]
	if strings.EqualFold(last.text, "table") || slices.ContainsFunc(read[max(len(read)-9, 0):], func(t token) bool {
		return strings.EqualFold(t.text, "tumble") || strings.EqualFold(t.text, "hop")
	}) {
		return "a window is a value to select and group by, written TUMBLE(at, '1m') or HOP(at, '5m', '1m')"
	}
	return "check the spelling and the commas there; a name that is a reserved word needs `backticks`"
}

// placeSelects pairs the SELECTs of the tree with those of the text. They are printed in the order they were written.
func (b *binder) placeSelects(statement sqlparser.TableStatement) {
	b.places = map[*sqlparser.Select]tokens{}
	owners, unplaced := map[*sqlparser.SelectExprs]*sqlparser.Select{}, b.tokens
	sqlparser.NewTrackedBuffer(func(buf *sqlparser.TrackedBuffer, node sqlparser.SQLNode) {
		switch node := node.(type) {
		case *sqlparser.Select:
			owners[node.SelectExprs] = node
		case *sqlparser.SelectExprs:
			b.places[owners[node]], unplaced = unplaced.nextSelect()
		case sqlparser.Expr:
			b.clocked = b.clocked || clockFunction(node) != ""
		}
		node.Format(buf)
	}).Myprintf("%v", statement)
}

// nameError is a mistake at a dotted name or a word.
type nameError struct {
	parts   []string
	message string
	// unknown says that the name may yet be found further out.
	unknown bool
}

func (e *nameError) Error() string { return e.message }

// errReported stands for mistakes that have been reported where they lie.
var errReported = errors.New("already reported")

func (b *binder) report(err error, near tokens) {
	var joined interface{ Unwrap() []error }
	var name *nameError
	var typed *expr.Error
	switch {
	case errors.As(err, &joined):
		for _, each := range joined.Unwrap() {
			b.report(each, near)
		}
	case errors.Is(err, errReported):
		b.failed = true
	case errors.As(err, &name):
		b.fail(near.find(name.parts...), "%s", name.message)
	case errors.As(err, &typed):
		b.fail(near.find(strings.Split(typed.Near, ".")...), "%s", typed.Message)
	default:
		b.fail(near.find(), "%v", err)
	}
}

// newRelation returns an empty one that is blamed on the given offset.
func (b *binder) newRelation(name string, at int) *relation {
	return &relation{name: name, view: b.name, at: b.sql.At(at)}
}

// contains reports whether a node, or one below it outside any subquery, passes the test.
func contains(root sqlparser.SQLNode, test func(sqlparser.Expr) bool) (found bool) {
	_ = sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		if e, ok := node.(sqlparser.Expr); ok && !found {
			found = test(e)
		}
		return !found && !isSubquery(node), nil
	}, root)
	return found
}

func isSubquery(node sqlparser.SQLNode) bool {
	_, is := node.(*sqlparser.Subquery)
	return is
}
