package promapi

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/rollup"
)

// expression is the PromQL that a report can answer exactly.
type expression struct {
	// metric is empty if the selector does not name just one.
	metric string
	// filters are spelled as a ReportQuery's.
	filters []string
	// summed says that it is rolled up to the labels in by.
	summed bool
	by     []string
	// over is the range of a sum_over_time, or 0.
	over time.Duration
}

var (
	tokenPattern = regexp.MustCompile("(?s)" + `[\w:]+|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|=~|!~|!=|\S`)
	wordPattern  = regexp.MustCompile(`^[\w:]+$`)
	// operators has a filter's for each of a matcher's.
	operators = map[string]string{"=": "=", "!=": "!=", "=~": "~", "!~": "!~"}
)

// parser has the tokens that are left. After a mistake it takes none.
type parser struct {
	expression
	tokens []string
	failed bool
}

func parse(text string) (expression, error) {
	p := parser{tokens: tokenPattern.FindAllString(text, -1)}
	if p.summed = p.take("sum"); p.summed {
		grouped := p.grouping()
		p.need("(")
		p.overTime()
		if p.need(")"); !grouped {
			p.grouping()
		}
	} else {
		p.overTime()
	}
	if p.failed || len(p.tokens) > 0 {
		return expression{}, badData(`this is not PromQL that a report answers, at %.40q; write metric{label="value"}, `+
			`perhaps inside sum_over_time(...[1h]) and then sum by (label) (...), which roll every kind of measure up exactly`, strings.Join(p.tokens, " "))
	}
	return p.expression, nil
}

func (p *parser) peek() string {
	if p.failed || len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) take(token string) bool {
	found := p.peek() == token && token != ""
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *parser) need(token string) { p.failed = !p.take(token) }

// name takes a word, or a name in quotes.
func (p *parser) name() string {
	if word := p.peek(); wordPattern.MatchString(word) {
		p.need(word)
		return word
	}
	return p.text()
}

func (p *parser) text() string {
	token := p.peek()
	quoted := token
	if len(token) > 1 && token[0] == '\'' {
		quoted = `"` + strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`).Replace(token[1:len(token)-1]) + `"`
	}
	text, err := strconv.Unquote(quoted)
	p.failed = err != nil || !p.take(token)
	return text
}

// list takes items with commas between, and perhaps after, up to a closing token.
func (p *parser) list(closing string, item func()) {
	for !p.failed && !p.take(closing) {
		if item(); !p.take(",") {
			p.need(closing)
			return
		}
	}
}

func (p *parser) grouping() (found bool) {
	if found = p.take("by"); found {
		p.need("(")
		p.list(")", func() { p.by = append(p.by, p.name()) })
	}
	return found
}

func (p *parser) overTime() {
	if !p.take("sum_over_time") {
		p.selector()
		return
	}
	p.need("(")
	p.selector()
	p.need("[")
	length, ok := rollup.ParseLength(p.peek())
	p.failed = !ok || length == 0 || !p.take(p.peek())
	p.over = (length + time.Minute - 1).Truncate(time.Minute)
	p.need("]")
	p.need(")")
}

func (p *parser) selector() {
	if p.peek() != "{" {
		p.metric = p.name()
	}
	if p.take("{") {
		p.list("}", p.matcher)
	}
}

func (p *parser) matcher() {
	label := p.name()
	operator, found := operators[p.peek()]
	if !found {
		p.metric = label
		return
	}
	p.need(p.peek())
	switch value := p.text(); {
	case label == nameLabel && operator == "=":
		p.metric = value
	case label == nameLabel:
	case !wordPattern.MatchString(label):
		p.failed = true
	case operator == "=" && slices.ContainsFunc(p.filters, func(f string) bool { return strings.HasPrefix(f, label+"=") && f != label+"="+value }):
		// A report would take either value, where PromQL wants both.
		p.failed = true
	case value == "":
		// That also stands for a label that is not there.
		p.filters = append(p.filters, label+strings.Replace(operator, "=", "~", 1))
	default:
		p.filters = append(p.filters, label+operator+value)
	}
}
