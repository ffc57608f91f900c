package topology

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

var (
	// referencePattern matches $${, which stands for ${, and a reference even if it is never closed.
	referencePattern = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variablePattern  = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-[^{}]*)?\}$`)
	filePattern      = regexp.MustCompile(`^\$\{file:([^{}]+)\}$`)
	userinfoPattern  = regexp.MustCompile(`^[^/]*://([^/?#]*)@`)
)

// expand replaces the references in a value. What replaces one stands where its $ stood.
func (d *decoder) expand(node ast.Node, written Text, isURL bool) (Text, bool) {
	references := referencePattern.FindAllStringIndex(written.Value, -1)
	if references == nil {
		return written, true
	}
	var userStart, userEnd int
	if isURL {
		userStart, userEnd = userinfo(written.Value)
	}
	var text strings.Builder
	var places []place
	done, ok := 0, true
	for _, span := range references {
		start, end := span[0], span[1]
		replacement, found := d.replacement(written.Value[start:end], written.At(start))
		ok = ok && found
		if userStart <= start && end <= userEnd || isURL && accountOptionPattern.MatchString(written.Value[:start]) {
			replacement = strings.ReplaceAll(url.QueryEscape(replacement), "+", "%20")
		}
		if !d.spend(node, len(replacement)) {
			return Text{}, false
		}
		text.WriteString(written.Value[done:start] + replacement)
		places = append(places, written.places[done:start]...)
		places = append(places, slices.Repeat(written.places[start:start+1], len(replacement))...)
		done = end
	}
	text.WriteString(written.Value[done:])
	return Text{Value: text.String(), Pos: written.Pos, places: append(places, written.places[done:]...)}, ok
}

// accountOptionPattern matches a URL up to a place in the value of an option that is a user or a password.
var accountOptionPattern = regexp.MustCompile(`[?&]sentinel_(username|password)=[^&]*$`)

// userinfo finds a URL's user and password, judging only by the text outside references.
func userinfo(address string) (start, end int) {
	masked := referencePattern.ReplaceAllStringFunc(address, func(reference string) string { return strings.Repeat("x", len(reference)) })
	if span := userinfoPattern.FindStringSubmatchIndex(masked); span != nil {
		return span[2], span[3]
	}
	return 0, 0
}

func (d *decoder) replacement(reference string, at Pos) (string, bool) {
	if reference == "$${" {
		return "${", true
	}
	if parts := variablePattern.FindStringSubmatch(reference); parts != nil {
		name := parts[1]
		text, set := d.lookup(name)
		if fallback, given := strings.CutPrefix(parts[2], ":-"); given && text == "" {
			return fallback, true
		}
		if !set && !d.forgiving {
			d.problems.Add(at, "the variable %s is not set; set it, or give a default as in ${%s:-value}", name, name)
		}
		return text, set
	}
	if parts := filePattern.FindStringSubmatch(reference); parts != nil {
		text, err := readValueFile(d.absolute(parts[1], at))
		if err != nil && !d.forgiving {
			d.problems.Add(at, "cannot read the value's file: %v", err)
		}
		return text, err == nil
	}
	d.problems.Add(at, "expected ${NAME}, ${NAME:-default} or ${file:path}; write $${ for a literal ${")
	return "", false
}

// readValueFile drops the line end that editors and echo add.
func readValueFile(path string) (string, error) {
	content, err := readBounded(path)
	if err != nil {
		return "", err
	}
	if len(content) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	text, err := decodeText(content)
	return strings.TrimRight(text, "\r\n"), err
}
