package planner

import (
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/sqlescape"
	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/topology"
)

// Renamer returns one that takes variables from lookup.
func Renamer(lookup func(string) (string, bool)) topology.Renamer {
	return topology.Renamer{InSQL: Rename, InFragment: renameQualifiers, Lookup: lookup}
}

// Rename returns the edits by which SQL reads a view or a table under a new name, and gives the same rows and
// column names. Its error is topology.Problems.
func Rename(sql topology.Text, oldName, newName string) ([]topology.Edit, error) {
	r := &renaming{binder: &binder{sql: sql}, oldName: oldName, newName: newName, marks: map[string]spelled{}}
	if r.parse() != nil {
		r.walk(r.marked(), nil, false)
	}
	if r.failed {
		return nil, r.mistakes.Err()
	}
	if !slices.ContainsFunc(r.uses, func(u use) bool { return u.role != asQualifier }) {
		return nil, nil
	}
	// A hint names tables inside a comment.
	r.keepsAlias = r.keepsAlias || strings.Contains(sql.Value, "/*+")
	var edits []topology.Edit
	for _, use := range r.uses {
		last := use.words[len(use.words)-1]
		with := r.respell(use.words)
		switch {
		case use.role == asQualifier && r.keepsAlias:
			with = r.written(last)
		case use.role == asQualifier && len(use.words) == 1:
			with = r.quoteLike(last, lastPart(newName))
		case use.role == asOwnAlias && r.keepsAlias:
			with += " AS " + r.written(last)
		}
		if edit := (topology.Edit{Start: use.words[0].start, End: last.end, With: with}); with != sql.Value[edit.Start:edit.End] {
			edits = append(edits, edit)
		}
	}
	return edits, nil
}

// renameQualifiers is Rename for an expression that has no FROM, and in which the old name is the only table.
func renameQualifiers(sql topology.Text, oldName, newName string) (edits []topology.Edit, _ error) {
	parser, err := sqlparser.New(sqlparser.Options{})
	if err != nil {
		return nil, err
	}
	r := &renaming{binder: &binder{sql: sql, tokens: tokenize(parser, sql.Value)}, oldName: oldName, newName: newName}
	for i := range r.tokens {
		words := r.spelledAt(i).words
		if after := i + 2*len(words) - 1; words != nil && after < len(r.tokens) && r.tokens[after].kind == '.' {
			with := r.respell(words)
			if len(words) == 1 {
				with = r.quoteLike(words[0], lastPart(newName))
			}
			edits = append(edits, topology.Edit{Start: words[0].start, End: words[len(words)-1].end, With: with})
		}
	}
	return edits, nil
}

type renaming struct {
	*binder
	oldName, newName string
	// marks has each place that may mean the old name, by the word that stands in for it.
	marks map[string]spelled
	uses  []use
	// keepsAlias says that renaming the qualifiers could change what they mean, or a column's name.
	keepsAlias bool
}

// spelled is the old name or, unless it is whole, its last part.
type spelled struct {
	words tokens
	whole bool
}

type use struct {
	spelled
	role int
}

const (
	asQualifier = iota
	// asOwnAlias is in FROM with no alias, and asAliased with one.
	asOwnAlias
	asAliased
)

func lastPart(name string) string { return name[strings.LastIndex(name, ".")+1:] }

func (r *renaming) written(word token) string { return r.sql.Value[word.start:word.end] }

func (r *renaming) quoteLike(word token, name string) string {
	if strings.HasPrefix(r.written(word), "`") && sqlparser.String(sqlparser.NewIdentifierCS(word.text)) == word.text {
		return sqlescape.EscapeID(name)
	}
	return sqlparser.String(sqlparser.NewIdentifierCS(name))
}

// respell writes the new name in the manner of the old. Where that has two words, any further dot is part of the table's.
func (r *renaming) respell(words tokens) string {
	parts := strings.Split(r.newName, ".")
	if len(words) == 2 {
		parts = strings.SplitN(r.newName, ".", 2)
	}
	for i, part := range parts {
		parts[i] = r.quoteLike(words[min(i, len(words)-1)], part)
	}
	return strings.Join(parts, ".")
}

// spelledAt returns the name that starts at a token, if it may mean the old one.
func (r *renaming) spelledAt(at int) (found spelled) {
	if at > 0 && r.tokens[at-1].kind == '.' {
		return spelled{}
	}
	var parts []string
	for i := at; i < len(r.tokens) && len(parts) <= strings.Count(r.oldName, "."); i += 2 {
		word, part := r.tokens[i], r.written(r.tokens[i])
		if strings.HasPrefix(part, "`") {
			part = word.text
		}
		if parts, found.words = append(parts, part), append(found.words, word); strings.Join(parts, ".") == r.oldName {
			found.whole = true
			return found
		}
		if i+1 == len(r.tokens) || r.tokens[i+1].kind != '.' {
			break
		}
	}
	if parts[0] == lastPart(r.oldName) && len(parts) > 1 {
		return spelled{words: found.words[:1]}
	}
	return spelled{}
}

// markPrefix cannot be in a topology's file.
const markPrefix = "\x01"

// marked parses the SQL with a word of its own for each mention, since the tree keeps no positions.
func (r *renaming) marked() sqlparser.SQLNode {
	var text strings.Builder
	done := 0
	for i, t := range r.tokens {
		if name := r.spelledAt(i); name.words != nil {
			mark := markPrefix + strconv.Itoa(len(r.marks))
			text.WriteString(r.sql.Value[done:t.start] + sqlescape.EscapeID(mark))
			r.marks[mark], done = name, name.words[len(name.words)-1].end
		}
	}
	statement := (&binder{sql: topology.NewText("", text.String()+r.sql.Value[done:])}).parse()
	if statement == nil {
		r.fail(r.tokens.find(r.oldName), "%s is also a keyword of this SQL; write the keyword in another letter case, and rename again", r.oldName)
	}
	return statement
}

// walk takes the names of the WITH clauses in sight, and whether a column is named by the text around the node.
func (r *renaming) walk(root sqlparser.SQLNode, ctes []string, naming bool) {
	// The visitor returns no error.
	_ = sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		switch node := node.(type) {
		case *sqlparser.Select:
			return r.walkWith(node, &node.With, ctes, naming), nil
		case *sqlparser.Union:
			return r.walkWith(node, &node.With, ctes, naming), nil
		case *sqlparser.AliasedExpr:
			if _, bare := node.Expr.(*sqlparser.ColName); node.As.IsEmpty() && !bare {
				r.walk(node.Expr, ctes, true)
				return false, nil
			}
		case *sqlparser.AliasedTableExpr:
			r.table(node, ctes, naming)
		case *sqlparser.ColName:
			r.qualifier(node.Qualifier, naming)
		case *sqlparser.StarExpr:
			r.qualifier(node.TableName, naming)
		}
		return true, nil
	}, root)
}

// walkWith takes a statement's WITH clause off it, and reports whether the statement is still to be walked.
func (r *renaming) walkWith(statement sqlparser.SQLNode, with **sqlparser.With, ctes []string, naming bool) bool {
	if *with == nil {
		return true
	}
	for _, named := range (*with).CTEs {
		r.walk(named.Subquery, ctes, naming)
		ctes = append(slices.Clip(ctes), r.unmarked(named.ID))
	}
	*with = nil
	r.walk(statement, ctes, naming)
	return false
}

// unmarked is the word by which the rest of the SQL knows a table.
func (r *renaming) unmarked(name sqlparser.IdentifierCS) string {
	if _, marked := r.marks[name.String()]; marked {
		return lastPart(r.oldName)
	}
	return lastPart(name.String())
}

func (r *renaming) table(node *sqlparser.AliasedTableExpr, ctes []string, naming bool) {
	name, _ := node.Expr.(sqlparser.TableName)
	mark := r.marks[name.Name.String()]
	isOld := mark.whole && name.Qualifier.IsEmpty() && !slices.Contains(ctes, r.oldName)
	alias := node.As
	if alias.IsEmpty() {
		alias = name.Name
	}
	switch known := r.unmarked(alias); {
	case isOld && node.As.IsEmpty():
		r.uses = append(r.uses, use{mark, asOwnAlias})
		// The word by which such a table is known depends on its connection's type.
		r.keepsAlias = r.keepsAlias || len(mark.words) == 2 && strings.Count(r.oldName+r.newName, ".") > 2
	case isOld:
		r.uses = append(r.uses, use{mark, asAliased})
		fallthrough
	default:
		r.keepsAlias = r.keepsAlias || known == lastPart(r.oldName) || known == lastPart(r.newName)
	}
	switch {
	case isOld && slices.Contains(ctes, r.newName):
		r.fail(mark.words[0].start, "%s would here mean the query of that name in WITH; rename that first", r.newName)
	case isOld && naming:
		r.fail(mark.words[0].start, "a column is named after the text around %s; give it a name with AS", r.oldName)
	}
}

func (r *renaming) qualifier(name sqlparser.TableName, naming bool) {
	if mark, marked := r.marks[name.Name.String()]; marked && name.Qualifier.IsEmpty() {
		r.uses, r.keepsAlias = append(r.uses, use{mark, asQualifier}), r.keepsAlias || naming
	}
}
