package topology

import (
	"math/big"
	"regexp"
	"slices"
	"strings"

	"millrace/client"
)

// Measure is one of a report's parts, or the ratio of two.
type Measure struct {
	Name    Text
	Written string
	// Part and Divisor index the report's Parts. Divisor is negative unless it is a ratio, which Factor multiplies.
	Part, Divisor int
	Factor        *big.Rat

	// terms are its two sides and its factor as they stand in the file.
	terms  [2]aggregate
	factor Text
}

// Part is an aggregate that can be rolled up.
type Part struct {
	// Kind is client.CountMeasure, SumMeasure or DistinctMeasure.
	Kind string
	// SQL selects the minute, the dimensions, and then the count, the sum or the values to count.
	SQL Text

	aggregate
}

// aggregate is a call in a measure. A count of rows has no arguments.
type aggregate struct {
	kind      string
	at        Pos
	arguments []Text
}

var (
	callPattern     = regexp.MustCompile(`(?s)^(\w+)\s*\((.*)\)$`)
	distinctPattern = regexp.MustCompile(`(?i)^distinct\b`)
	factorPattern   = regexp.MustCompile(`^\d{1,18}(\.\d{1,18})?$`)
)

const measureForms = "write count, count(x), sum(x), avg(x) or count(distinct x), or a ratio of two of those or of other measures, as in 100 * errors / requests"

func (r *reportReader) readMeasures() {
	r.Parts = []Part{{Kind: client.CountMeasure, aggregate: aggregate{kind: client.CountMeasure, at: r.at}}}
	entries := r.entriesOf("measures")
	if len(entries) == 0 {
		name := Text{Value: "events", Pos: r.at}
		r.checkLabel(name, "measure")
		r.Measures = []Measure{{Name: name, Written: "count", Divisor: -1, terms: [2]aggregate{r.Parts[0].aggregate}}}
		return
	}
	if len(entries) > maxMeasures {
		r.problems.Add(entries[maxMeasures].name.Pos, "a report has at most %d measures; make two of it", maxMeasures)
		return
	}
	written := map[string]Text{}
	for _, f := range entries {
		r.checkLabel(f.name, "measure")
		r.Measures = append(r.Measures, Measure{Name: f.name, Divisor: -1})
		switch text, ok := r.decoder.text(f, false); {
		case !ok:
		case text.written != text.Value:
			r.problems.Add(text.Pos, "a measure cannot use a variable; compute the value in a view, and report on that")
		case r.checkFragment(text.Text):
			written[f.name.Value] = text.trimmed()
		}
	}
	for i := range r.Measures {
		if text, found := written[r.Measures[i].Name.Value]; found {
			r.readMeasure(&r.Measures[i], text, written)
		}
	}
}

// readMeasure reads [FACTOR *] TERM [/ TERM [* FACTOR]]. others has every measure's text.
func (r *reportReader) readMeasure(m *Measure, text Text, others map[string]Text) {
	m.Written, m.Factor = text.Value, big.NewRat(1, 1)
	pieces, operators := text.split("*/")
	switch {
	case operators == "*/" && factorPattern.MatchString(pieces[0].Value):
		m.factor, pieces = pieces[0], pieces[1:]
	case operators == "/*" && factorPattern.MatchString(pieces[2].Value):
		m.factor, pieces = pieces[2], pieces[:2]
	case operators != "" && operators != "/":
		r.problems.Add(text.Pos, "this cannot be rolled up; %s", measureForms)
		return
	}
	if m.factor.Value != "" {
		m.Factor.SetString(m.factor.Value)
	}
	var terms []aggregate
	for _, piece := range pieces {
		if named, isMeasure := others[piece.Value]; isMeasure && len(pieces) == 2 {
			if _, inner := named.split("*/"); inner != "" {
				r.problems.Add(piece.Pos, "%s is a ratio itself; divide counts and sums", piece.Value)
				return
			}
			piece = named
		}
		found := r.readCall(piece)
		if terms = append(terms, found...); found == nil {
			return
		}
	}
	if len(terms) > 2 {
		r.problems.Add(text.Pos, "an average is a ratio itself; divide counts and sums")
		return
	}
	copy(m.terms[:], terms)
	if m.Part = r.partOf(terms[0]); len(terms) == 2 {
		m.Divisor = r.partOf(terms[1])
	}
}

// readCall returns one aggregate, two for an average, or after a mistake none.
func (r *reportReader) readCall(text Text) []aggregate {
	count := aggregate{kind: client.CountMeasure, at: text.Pos}
	if strings.EqualFold(text.Value, "count") {
		return []aggregate{count}
	}
	call := callPattern.FindStringSubmatchIndex(text.Value)
	if call == nil && labelPattern.MatchString(text.Value) {
		r.problems.Add(text.Pos, "%q is no count, sum or other measure; for a column, write sum(%[1]s) or count(distinct %[1]s)", text.Value)
		return nil
	}
	if call == nil || text.slice(call[4], call[5]).flaw() != nil {
		r.problems.Add(text.Pos, "this cannot be rolled up; %s", measureForms)
		return nil
	}
	function, inner := strings.ToLower(text.Value[:call[3]]), text.slice(call[4], call[5]).trimmed()
	if distinctPattern.MatchString(inner.Value) {
		function, inner = function+" distinct", inner.slice(len("distinct"), len(inner.Value)).trimmed()
	}
	arguments, _ := inner.split(",")
	one := len(arguments) == 1
	switch {
	case function == "count" && (inner.Value == "*" || inner.Value == ""):
		return []aggregate{count}
	case slices.ContainsFunc(arguments, func(argument Text) bool { return argument.Value == "" || argument.Value == "*" }):
	case function == "count distinct", function == "distinct":
		return []aggregate{{client.DistinctMeasure, text.Pos, arguments}}
	case function == "count" && one:
		return []aggregate{{client.CountMeasure, text.Pos, arguments}}
	case function == "sum" && one:
		return []aggregate{{client.SumMeasure, text.Pos, arguments}}
	case function == "avg" && one:
		return []aggregate{{client.SumMeasure, text.Pos, arguments}, {client.CountMeasure, text.Pos, arguments}}
	}
	r.problems.Add(text.Pos, "this cannot be rolled up; %s", measureForms)
	return nil
}

// partOf adds the part unless the report has it.
func (r *reportReader) partOf(a aggregate) int {
	at := slices.IndexFunc(r.Parts, func(p Part) bool {
		return p.kind == a.kind && slices.EqualFunc(p.arguments, a.arguments, func(x, y Text) bool { return x.Value == y.Value })
	})
	if at < 0 {
		at, r.Parts = len(r.Parts), append(r.Parts, Part{Kind: a.kind, aggregate: a})
	}
	return at
}
