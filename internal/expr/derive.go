package expr

import (
	"bytes"
	"slices"
	"time"

	"millrace/internal/row"
)

// This file holds what the planner builds when it splits a query into relations. No SQL names these operators.

const (
	opIdentical = "identical"
	opPacked    = "packed"
	// opPresence is 1, or NULL where its argument is.
	opPresence = "presence"
)

var anyBytes = row.Type{Kind: row.Bytes, Precision: longText}

var derivedOperators = table{
	opIdentical: {params: twoValues, infer: returns(boolType), build: buildIdentical},
	opPacked:    {params: takes(anyClass), variadic: true, absorbsNull: true, infer: returns(anyBytes), build: buildPacked},
	opPresence:  {params: takes(anyClass), variadic: true, infer: returns(boolType), build: buildPresence},
	opSortKey:   {params: takes(anyClass), variadic: true, absorbsNull: true, infer: returns(anyBytes), build: buildSortKey},
	opMeasure:   {params: takes(anyClass), partial: true, infer: returns(intType(19, false)), build: buildMeasure},
	opRetyped:   {params: takes(decimalClass), build: buildRetyped},
	opTumble:    {params: takes(civilClass, intClass, intClass), infer: inferTumble, build: buildTumble},
}

// Int returns an integer literal.
func Int(v int64) *Expr { return intLiteral(v) }

// Text returns a constant that stands for a column of a type of text.
func Text(value string, t row.Type) *Expr {
	return packedLiteral(t, row.AppendBytes(nil, []byte(value)))
}

// Null returns the literal NULL.
func Null() *Expr { return null }

// Call applies an operator or function, named as in SQL in lower case.
func Call(op string, args ...*Expr) (*Expr, error) {
	var zone *time.Location
	for _, arg := range args {
		if arg.zone != nil {
			zone = arg.zone
		}
	}
	return complete(op, zone, Expr{op: op, args: slices.Clone(args)})
}

// derived is Call for an operator that takes these arguments whatever their size.
func derived(op, option string, args ...*Expr) *Expr {
	e := &Expr{op: op, option: option, args: args, variable: slices.ContainsFunc(args, func(arg *Expr) bool { return arg.variable })}
	_ = operators[op].infer(e) // These only set the type.
	e.Type.Nullable = operators[op].partial || !operators[op].absorbsNull && anyNullable(args)
	return e
}

// At returns the column that holds e's value once e has been computed elsewhere.
func (e *Expr) At(slot int, nullable bool) *Expr {
	column := &Expr{Type: e.Type, op: opColumn, slot: slot, variable: true, zone: e.zone, coercibility: e.coercibility, ascii: e.ascii}
	column.Type.Nullable = nullable || e.Type.Nullable
	if classOf(e) == textClass {
		column.spellsDay, column.spellsMoment = spellsDate(e, false), spellsDate(e, true)
	}
	return column
}

// Identical is TRUE where a and b are the same bytes, and NULL where either is.
func Identical(a, b *Expr) *Expr { return derived(opIdentical, "", a, b) }

func buildIdentical(c *compiler, e *Expr) any {
	return binary(c.field(e.args[0]), c.field(e.args[1]), func(a, b []byte) (int64, bool) { return boolInt(bytes.Equal(a, b)), true })
}

// field gives e's payload, as a row would hold it.
func (c *compiler) field(e *Expr) eval[[]byte] {
	appendField := c.appender(e)
	var packed []byte
	return func(fields [][]byte) ([]byte, bool) {
		packed = appendField(packed[:0], fields)
		field, _ := row.Next(packed)
		return field, field != nil
	}
}

// Packed is the values as one packed row, and so never NULL.
func Packed(values ...*Expr) *Expr { return derived(opPacked, "", values...) }

// Unpacked returns the values of a Packed, and otherwise nil.
func (e *Expr) Unpacked() []*Expr {
	if e.op != opPacked {
		return nil
	}
	return e.args
}

func buildPacked(c *compiler, e *Expr) any {
	appenders := each(e.args, c.appender)
	var packed []byte
	return func(fields [][]byte) ([]byte, bool) {
		packed = packed[:0]
		for _, appendField := range appenders {
			packed = appendField(packed, fields)
		}
		return packed, true
	}
}

// Presence is 1 where none of the values is NULL, and otherwise NULL.
func Presence(values ...*Expr) *Expr {
	if !anyNullable(values) {
		return intLiteral(1)
	}
	return derived(opPresence, "", values...)
}

func buildPresence(c *compiler, e *Expr) any {
	tests := each(e.args, c.isNull)
	return func(fields [][]byte) (int64, bool) {
		for _, isNull := range tests {
			if isNull(fields) {
				return 0, false
			}
		}
		return 1, true
	}
}

// GroupKey returns what is the same bytes exactly where GROUP BY calls e's values equal. That is
// e itself unless equal values can be spelled differently.
func GroupKey(e *Expr) (*Expr, error) {
	switch own := classOf(e); {
	case own == realClass:
		return keyNode(domain{class: realClass}, e), nil
	case own != textClass || isLabelled(e) || keepsEveryByte(collationOf(e)):
		return e, nil
	}
	winner, err := coerce([]*Expr{e}, true)
	return keyNode(domain{textClass, winner.collation}, e), err
}

// Grouped returns the value of which e is the GroupKey, or nil if it is no such thing.
func (e *Expr) Grouped() *Expr {
	if e.op != opKey {
		return nil
	}
	value := e.args[0]
	if e.domain.class != classOf(value) || e.domain.class == textClass && e.domain.collation != collationOf(value) {
		return nil
	}
	return value
}

// KeyedColumn returns the column of a key for which KeyOf holds, and otherwise nil.
func (e *Expr) KeyedColumn() *Expr {
	if _, ok := e.KeyOf(); !ok || e.op != opKey {
		return nil
	}
	return e.args[0]
}

// Spelling reports whether a key from Equality is one column's own bytes, and which.
func (e *Expr) Spelling() (slot int, ok bool) {
	if e.op == opKey && e.domain.class == textClass && keepsEveryByte(e.domain.collation) {
		return e.args[0].Slot()
	}
	return e.Slot()
}

// Summand returns what SUM adds for e, and the type of the total.
func Summand(e *Expr) (*Expr, row.Type, error) {
	const spareDigits = 22
	own := classOf(e)
	if own.isExact() {
		return e, decimalType(precisionOf(e)+spareDigits, e.Type.Scale), nil
	}
	if own != realClass {
		number, err := Call("+", e, intLiteral(0))
		if err != nil {
			return nil, row.Type{}, err
		}
		return Summand(number)
	}
	return e, doubleType(e.Type.Scale), nil
}

// Common converts the values of one column of a UNION to the type that holds them all.
func Common(values []*Expr) ([]*Expr, row.Type, error) {
	whole, err := Call("coalesce", values...)
	if err != nil {
		return nil, row.Type{}, err
	}
	whole.Type.Nullable = anyNullable(values)
	converted := slices.Clone(values)
	for i, value := range values {
		from, to := value.Type, whole.Type
		if value.isNull() || from.Kind == to.Kind && from.Scale == to.Scale || isLabelled(value) && to.Kind == row.Text {
			continue
		}
		if from.Kind == row.Decimal && to.Kind == row.Decimal {
			// A quotient fills the longer fraction with its hidden digits.
			converted[i] = value.ShownAs(to)
			continue
		}
		alone := *whole
		alone.args, alone.variable = []*Expr{value}, value.variable
		converted[i] = &alone
	}
	return converted, whole.Type, nil
}

// AsText is e as GROUP_CONCAT shows it: the values joined, or NULL if one is.
func AsText(values ...*Expr) (*Expr, error) {
	text, err := Call("concat", values...)
	if err == nil {
		text.Type.Precision = longText
	}
	return text, err
}

// AsUTF8 is e as text that compares by its bytes.
func AsUTF8(e *Expr) (*Expr, error) {
	return complete("cast", e.zone, Expr{op: "as string", Type: textType("utf8mb4_0900_bin", 0), args: []*Expr{e}})
}

// NeedsValueIn reports whether a condition surely is not TRUE where all these slots are NULL.
func (e *Expr) NeedsValueIn(null func(slot int) bool) bool {
	switch {
	case e.op == "is true":
		return e.args[0].NeedsValueIn(null)
	case e.op == "not" && e.args[0].op == "is null":
		return e.args[0].args[0].isNullWith(null)
	case e.op == "between":
		return slices.ContainsFunc(e.args, func(arg *Expr) bool { return arg.isNullWith(null) })
	}
	return e.isNullWith(null)
}

// strictOperators give NULL for any NULL operand, as comparisons do. The list need not be whole.
var strictOperators = []string{"+", "-", "*", "/", "round", "date", "as datetime", "date_add", "date_sub", opTumble, opIdentical, opKey, opRetyped}

func (e *Expr) isNullWith(null func(slot int) bool) bool {
	if _, compares := mirrored[e.op]; !compares && !slices.Contains(strictOperators, e.op) {
		return e.op == opColumn && null(e.slot)
	}
	return slices.ContainsFunc(e.args, func(arg *Expr) bool { return arg.isNullWith(null) })
}

// NullTested returns the slot of "column IS NULL".
func (e *Expr) NullTested() (slot int, ok bool) {
	if e.op != "is null" {
		return 0, false
	}
	return e.args[0].Slot()
}

// Value returns the field that e has where every slot holds the same one.
func (e *Expr) Value(everySlot []byte) (field []byte, ok bool) {
	c := new(compiler)
	field, _ = c.field(e.Remap(func(int) int { return 0 }))([][]byte{everySlot})
	return field, c.err == nil
}

// Ceiling reports whether e is TRUE only where an integer slot is at most some constant, and
// whether it then says no more than that of a slot that counts from 1.
func (e *Expr) Ceiling(slot int) (most int64, plain, ok bool) {
	isSlot := func(arg *Expr) bool { return arg.op == opColumn && arg.slot == slot }
	var limits []*Expr
	op := e.op
	switch {
	case len(e.args) == 2 && isSlot(e.args[1]):
		limits, op = e.args[:1], mirrored[op]
	case len(e.args) >= 2 && isSlot(e.args[0]):
		limits = e.args[1:]
	default:
		return 0, false, false
	}
	if !slices.Contains([]string{"<", "<=", "=", "between", "in"}, op) {
		return 0, false, false
	}
	for _, limit := range limits {
		if limit.variable || classOf(limit) != intClass {
			return 0, false, false
		}
		v, _ := constant(limit, (*compiler).count)
		most = max(most, int64(v)-boolInt(op == "<"))
	}
	return most, op == "<" || op == "<=" || op == "=" && most == 1, true
}

// mirrored gives the comparison that means the same with its operands swapped.
var mirrored = map[string]string{"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
