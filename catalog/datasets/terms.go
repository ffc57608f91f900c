package datasets

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"millrace/catalog/store"
	"millrace/client"
)

// class says where a term stands, and so how well it matches. The numbers are stored.
type class int

const (
	wholeName class = iota
	inName
	elsewhere
	// A facet is KIND:VALUE, and is only matched whole.
	facet
)

var facets = []string{"tag", "owner", "type", "connection", "column"}

const maxTermBytes = 100

// standsAlone reports whether a character is of a script that has no spaces between words.
func standsAlone(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// words cuts text at all but letters and digits, and puts it in lower case.
func words(text string) (found []string) {
	var word []rune
	end := func() {
		if len(word) > 0 {
			found, word = append(found, clip(string(word), maxTermBytes)), word[:0]
		}
	}
	for _, r := range text {
		switch {
		case standsAlone(r):
			end()
			word = append(word, r)
			end()
		case unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark):
			word = append(word, unicode.ToLower(r))
		default:
			end()
		}
	}
	end()
	return found
}

// humps puts a space inside orderItems.
func humps(name string) string {
	var text strings.Builder
	var last rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			text.WriteByte(' ')
		}
		text.WriteRune(r)
		last = r
	}
	return text.String()
}

func facetOf(kind, value string) string { return clip(kind+":"+strings.ToLower(value), 3*maxTermBytes) }

// terms returns all that finds a dataset, each in its best class.
func (d *dataset) terms() map[string]class {
	terms := map[string]class{}
	if d.gone {
		return terms
	}
	add := func(c class, found ...string) {
		for _, term := range found {
			if had, seen := terms[term]; term != "" && (!seen || c < had) {
				terms[term] = c
			}
		}
	}
	add(wholeName, clip(strings.ToLower(d.Shape.Table), maxTermBytes))
	add(inName, words(d.name+" "+humps(d.name))...)
	for _, alias := range append([]string{d.Shown}, d.Aliases...) {
		add(inName, words(alias+" "+humps(alias))...)
	}
	add(elsewhere, words(d.Owner)...)
	add(facet, facetOf("owner", d.Owner), facetOf("type", d.Shape.Type), facetOf("connection", d.connection))
	for _, field := range d.Shape.Fields {
		add(elsewhere, words(field.Name+" "+humps(field.Name))...)
		add(facet, facetOf("column", field.Name))
	}
	for _, said := range d.Notes {
		add(elsewhere, words(said.Description+" "+strings.Join(said.Tags, " "))...)
		for _, tag := range said.Tags {
			add(facet, facetOf("tag", tag))
		}
	}
	if d.holdsPersonal() {
		add(facet, facetOf("tag", client.Personal))
	}
	return terms
}

// index stores the difference between the dataset's terms and those that are stored.
func (d *dataset) index(tx store.Session) error {
	type posting struct {
		class class
		term  string
	}
	stored, err := store.List(tx, "SELECT class, term FROM terms WHERE dataset = ?", store.Args{d.id}, func(p *posting) []any { return []any{&p.class, &p.term} })
	if err != nil {
		return err
	}
	missing := d.terms()
	for _, p := range stored {
		if c, wanted := missing[p.term]; wanted && c == p.class {
			delete(missing, p.term)
		} else if err := tx.Exec("DELETE FROM terms WHERE dataset = ? AND term = ?", d.id, p.term); err != nil {
			return err
		}
	}
	for terms := range slices.Chunk(slices.Collect(maps.Keys(missing)), 100) {
		var args store.Args
		for _, term := range terms {
			args = append(args, missing[term], term, d.id)
		}
		if err := tx.Exec("INSERT INTO terms VALUES (?, ?, ?)"+strings.Repeat(", (?, ?, ?)", len(terms)-1), args...); err != nil {
			return err
		}
	}
	return nil
}
