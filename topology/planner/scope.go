package planner

import (
	"fmt"
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/expr"
	"millrace/topology"
)

// scope is the names that a FROM clause offers.
type scope struct {
	// all holds every table's columns, and fields those that unqualified names and `*` stand for.
	all, fields []field
}

// field is one column of one input, under the alias that the SQL knows it by.
type field struct {
	alias, connection string
	input             *input
	index             int
}

func scopeOf(in *input, connection string) scope {
	fields := make([]field, len(in.columns))
	for i := range fields {
		fields[i] = field{in.alias, connection, in, i}
	}
	return scope{fields, fields}
}

func (s scope) with(other scope) scope {
	return scope{slices.Concat(s.all, other.all), slices.Concat(s.fields, other.fields)}
}

func (s scope) aliases() (names []string) {
	for _, f := range s.all {
		names = append(names, f.alias)
	}
	return slices.Compact(names)
}

func (f field) column() *column { return &f.input.columns[f.index] }

func (f field) name() string { return f.column().Name }

func (f field) value() (*expr.Expr, error) {
	if column := f.column(); column.Unreadable != "" {
		return nil, &nameError{parts: []string{column.Name}, message: fmt.Sprintf("column %s.%s cannot be read: %s", f.input.name, column.Name, column.Unreadable)}
	}
	if shown := f.column().shown; shown != nil {
		return f.input.value(f.index).ShownAs(*shown), nil
	}
	return f.input.value(f.index), nil
}

func partsOf(name *sqlparser.ColName) []string {
	return []string{name.Qualifier.Qualifier.String(), name.Qualifier.Name.String(), name.Name.String()}
}

func (s scope) find(name *sqlparser.ColName) (field, error) {
	fields, err := s.within(name.Qualifier, partsOf(name))
	if err != nil {
		return field{}, err
	}
	return pick(fields, name.Name.String(), partsOf(name)...)
}

func (s scope) star(table sqlparser.TableName) ([]field, error) {
	fields, err := s.within(table, []string{table.Qualifier.String(), table.Name.String(), "*"})
	return slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.column().Invisible }), err
}

// within returns the fields of one table, or all of them if none is named.
func (s scope) within(table sqlparser.TableName, parts []string) (fields []field, err error) {
	if table.IsEmpty() {
		return s.fields, nil
	}
	alias := table.Name.String()
	for _, f := range s.all {
		if f.alias == alias && (table.Qualifier.IsEmpty() || strings.HasSuffix("."+f.connection, "."+table.Qualifier.String())) {
			fields = append(fields, f)
		}
	}
	if fields == nil {
		return nil, &nameError{parts, fmt.Sprintf("no table or alias %q here%s", alias, topology.Suggest(alias, s.aliases())), true}
	}
	return fields, nil
}

func pick(fields []field, name string, parts ...string) (field, error) {
	var found []field
	var names []string
	for _, f := range fields {
		if strings.EqualFold(f.name(), name) {
			found = append(found, f)
		}
		if !f.column().Invisible {
			names = append(names, f.name())
		}
	}
	switch len(found) {
	case 0:
		return field{}, &nameError{parts, fmt.Sprintf("no column %q%s", name, topology.Suggest(name, names)), true}
	case 1:
		return found[0], nil
	}
	return field{}, &nameError{parts, fmt.Sprintf("column %q is ambiguous; write %s.%[1]s or %[3]s.%[1]s", name, found[0].alias, found[1].alias), false}
}
