package topology

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that a zone's name works on a machine without a zone database

	"github.com/goccy/go-yaml/ast"
)

// value is a field's text, and what the file said before variables were expanded.
type value struct {
	Text
	written string
}

// shown spells a value for a message. A URL in the wrong place, or a variable, may hold a password.
func (v value) shown() string {
	text := cmp.Or(v.written, v.Value)
	if len(text) > 80 || strings.Contains(text, "@") || strings.Contains(text, "://") || strings.Contains(text, ":-") {
		return "(not shown)"
	}
	return strconv.Quote(text)
}

// refusal says why a field that exists elsewhere does not belong in a mapping.
type refusal struct {
	names  []string
	reason string
}

// allow says which sections describe the mapping, and reports every field that none of them has.
func (m *mapping) allow(sections []*section, refusals ...refusal) {
	m.sections = sections
	var known []string
	for _, s := range sections {
		for _, o := range s.options {
			if !slices.Contains(known, o.name) {
				known = append(known, o.name)
			}
		}
	}
	for _, f := range m.entries {
		name := f.name.Value
		if slices.Contains(known, name) {
			continue
		}
		if i := slices.IndexFunc(refusals, func(r refusal) bool { return slices.Contains(r.names, name) }); i >= 0 {
			m.problems.Add(f.name.Pos, "%q %s", name, refusals[i].reason)
			continue
		}
		hint := Suggest(name, known)
		m.hints = append(m.hints, hint)
		m.problems.Add(f.name.Pos, "unknown field %s in %s%s", value{Text: f.name}.shown(), m.what, hint)
	}
}

// elsewhere refuses each field of the systems' sections. Reason has a %s for the systems that have the field.
func elsewhere(sectionOf func(system) *section, reason string) (refusals []refusal) {
	owners := map[string][]string{}
	for _, s := range systems {
		if section := sectionOf(s); section != nil {
			for _, o := range section.options {
				owners[o.name] = append(owners[o.name], s.title)
			}
		}
	}
	for name, titles := range owners {
		last := len(titles) - 1
		list := strings.TrimPrefix(strings.Join(titles[:last], ", ")+" and "+titles[last], " and ")
		refusals = append(refusals, refusal{[]string{name}, fmt.Sprintf(reason, list)})
	}
	return refusals
}

// described reads f as a mapping that one section describes. It returns nil after a mistake.
func (d *decoder) described(f field, what string, s *section) *mapping {
	m := d.mapping(f, what)
	if m != nil {
		m.allow([]*section{s})
	}
	return m
}

// option returns a field's description. The decoder reads no field that lacks one.
func (m *mapping) option(name string) *option {
	for _, s := range m.sections {
		if o := s.option(name); o != nil {
			return o
		}
	}
	panic("no section describes the field " + name)
}

// find returns a field. One without a value counts as left out.
func (m *mapping) find(name string) (field, bool) {
	for _, f := range m.entries {
		if f.name.Value == name {
			f.value = m.resolve(f.value)
			_, isNull := f.value.(*ast.NullNode)
			return f, !isNull
		}
	}
	return field{}, false
}

// mistyped reports whether name was suggested for an unknown field.
func (m *mapping) mistyped(name string) bool {
	return slices.Contains(m.hints, Suggest(name, []string{name}))
}

// get is find, and reports the lack of a required field.
func (m *mapping) get(name string) (field, bool) {
	f, found := m.find(name)
	if example := m.option(name).example; !found && example != "" && !m.mistyped(name) {
		m.problems.Add(m.at, "%s needs %q, as in %[2]s: %s", m.what, name, example)
	}
	return f, found
}

// text returns a field's value, or else its fallback.
func (m *mapping) text(name string) (value, bool) {
	f, found := m.get(name)
	if !found {
		fallback := m.option(name).fallback
		return value{Text: Text{Value: fallback, Pos: m.at}}, fallback != ""
	}
	return m.decoder.text(f, name == "url" || name == "registry")
}

// literal is text for a field that may be empty or blank.
func (m *mapping) literal(name string) (Text, bool) {
	if f, found := m.find(name); found {
		if written, isText := m.scalar(f.value); isText && strings.TrimSpace(written.Value) == "" {
			return written, true
		}
	}
	v, ok := m.text(name)
	return v.Text, ok
}

func (m *mapping) list(name string) []Text {
	f, found := m.get(name)
	if !found {
		return nil
	}
	return m.textsOf(f)
}

func (d *decoder) textsOf(f field) (texts []Text) {
	for _, item := range d.items(f.value) {
		if text, ok := d.text(field{f.name, item}, false); ok {
			texts = append(texts, text.Text)
		}
	}
	return texts
}

// child returns the mapping under a field, or nil if there is none or after a mistake.
func (m *mapping) child(name string) *mapping {
	f, found := m.get(name)
	if !found {
		return nil
	}
	return m.described(f, strconv.Quote(name), m.option(name).takes.of)
}

// childOrEmpty is child for a mapping whose fields have defaults, which hold when it is left out.
func (m *mapping) childOrEmpty(name string) *mapping {
	if child := m.child(name); child != nil {
		return child
	}
	return &mapping{decoder: m.decoder, what: strconv.Quote(name), at: m.at, sections: []*section{m.option(name).takes.of}}
}

// longForm reads a value of the kind aShorthand. The short form is the value of the section's first field.
func (d *decoder) longForm(f field, what string, s *section) *mapping {
	f.value = d.resolve(f.value)
	if _, isMapping := f.value.(*ast.MappingNode); isMapping {
		return d.described(f, what, s)
	}
	first := field{Text{Value: s.options[0].name, Pos: f.name.Pos}, f.value}
	return &mapping{decoder: d, what: what, at: f.name.Pos, sections: []*section{s}, entries: []field{first}}
}

// entriesOf returns the entries under a field that maps names to values.
func (m *mapping) entriesOf(name string) []field {
	if f, found := m.get(name); found {
		if entries := m.mapping(f, name); entries != nil {
			return entries.entries
		}
	}
	return nil
}

// choice returns one of a field's choices, and after a mistake its fallback.
func (m *mapping) choice(name string) string {
	v, ok := m.text(name)
	if !ok || !m.checkChoice(v, name, m.option(name).takes) {
		return m.option(name).fallback
	}
	return v.Value
}

// count returns a whole number from 1 to most, or 0 for none.
func (m *mapping) count(name string, most uint32) uint32 {
	v, ok := m.text(name)
	if !ok {
		return 0
	}
	n, err := strconv.ParseUint(v.Value, 10, 32)
	if err != nil || n == 0 || n > uint64(most) {
		m.problems.Add(v.Pos, "%s must be a whole number from 1 to %d, not %s", name, most, v.shown())
	}
	return uint32(n)
}

func (d *decoder) checkChoice(v value, what string, takes shape) bool {
	known := slices.Contains(takes.choices, v.Value)
	if !known {
		d.problems.Add(v.Pos, "unknown %s %s%s", what, v.shown(), Suggest(v.Value, takes.choices))
	}
	return known
}

func (m *mapping) flag(name string) bool {
	v, ok := m.text(name)
	set := strings.EqualFold(v.Value, "true")
	if ok && !set && !strings.EqualFold(v.Value, "false") {
		m.problems.Add(v.Pos, "%s must be true or false, not %s", name, v.shown())
	}
	return set
}

// duration returns at least a millisecond, or 0 for none.
func (m *mapping) duration(name string) time.Duration { return m.durationFrom(name, time.Millisecond) }

func (m *mapping) durationFrom(name string, least time.Duration) time.Duration {
	v, ok := m.text(name)
	if !ok {
		return 0
	}
	duration, ok := ParseDuration(v.Value)
	if !ok || duration < least {
		m.problems.Add(v.Pos, "%s must be a duration of at least %s, such as 10s, 5m, 1h30m or 7d, not %s", name, least, v.shown())
	}
	return duration
}

// ParseDuration is time.ParseDuration with an optional count of days in front.
func ParseDuration(text string) (time.Duration, bool) {
	count, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		duration, err := time.ParseDuration(text)
		return duration, err == nil
	}
	hours, daysErr := time.ParseDuration(count + "h")
	remainder, restErr := time.ParseDuration(cmp.Or(rest, "0"))
	ok := daysErr == nil && restErr == nil && strings.Trim(count, "0123456789.") == "" && !strings.ContainsAny(text, "+-") &&
		hours <= (math.MaxInt64-remainder)/24
	return 24*hours + remainder, ok
}

var offsetPattern = regexp.MustCompile(`^([+-])(\d\d?):([0-5]\d)$`)

func (m *mapping) zone(name string) *time.Location {
	defer m.strictly()()
	v, ok := m.text(name)
	if !ok {
		return time.UTC
	}
	zone := parseZone(v.Value)
	if zone == nil {
		m.problems.Add(v.Pos, "unknown time zone %s; give UTC, a name such as Asia/Shanghai, or an offset from -13:59 to +14:00", v.shown())
		return time.UTC
	}
	return zone
}

func parseZone(text string) *time.Location {
	switch strings.ToLower(text) {
	case "utc", "etc/utc", "+00:00", "-00:00":
		return time.UTC
	case "local", "localtime":
		// These differ from machine to machine.
		return nil
	}
	parts := offsetPattern.FindStringSubmatch(text)
	if parts == nil {
		zone, _ := time.LoadLocation(text)
		return zone
	}
	offset, err := time.ParseDuration(parts[1] + parts[2] + "h" + parts[3] + "m")
	if err != nil || offset <= -14*time.Hour || offset > 14*time.Hour {
		return nil
	}
	return time.FixedZone(fmt.Sprintf("%s%02s:%s", parts[1], parts[2], parts[3]), int(offset/time.Second))
}

// namePattern keeps names fit for folders, metric labels, connection.table and NAME/SINK.
var namePattern = regexp.MustCompile(`^\w[\w-]{0,62}$`)

// CheckName says why a text cannot name a thing of some kind.
func CheckName(name, kind string) error { return value{Text: Text{Value: name}}.checkName(kind) }

func (v value) checkName(kind string) error {
	if namePattern.MatchString(v.Value) {
		return nil
	}
	return fmt.Errorf("%s cannot name a %s; use up to 63 of the letters A to Z and a to z, digits, _ and -, not starting with -", v.shown(), kind)
}

func (d *decoder) checkName(name value, kind string) bool {
	err := name.checkName(kind)
	if err != nil {
		d.problems.Add(name.Pos, "%v", err)
	}
	return err == nil
}

// eachNamed reads the entries of a section. Once it has read one, read may ask sound whether
// that found no mistake. The result is false if a mistake hides the section's entries.
func (m *mapping) eachNamed(section, kind string, read func(entry field, sound func() bool)) bool {
	f, found := m.find(section)
	if !found {
		return !m.mistyped(section)
	}
	entries := m.mapping(f, section)
	if entries == nil {
		return false
	}
	folded := map[string]string{}
	for _, entry := range entries.entries {
		before, name := len(m.problems), entry.name.Value
		if m.checkName(value{Text: entry.name}, kind) {
			if twin, taken := folded[strings.ToLower(name)]; taken {
				m.problems.Add(entry.name.Pos, "the %ss %q and %q differ only in case; rename one", kind, twin, name)
			}
			folded[strings.ToLower(name)] = name
		}
		read(entry, func() bool { return len(m.problems) == before })
	}
	return true
}
