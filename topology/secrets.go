package topology

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

var (
	// bareReference is one that spells out no value.
	bareReference   = regexp.MustCompile(`\$\{([A-Za-z_]\w*(:-)?|file:[^{}]+)\}`)
	commentPattern  = regexp.MustCompile(`(^|\s)#.*`)
	passwordPattern = regexp.MustCompile(`(?i)://[^/?#:\s]*:([^/?#\s]+)@|://\S*[?&](?:sentinel_)?password=([^&\s]+)`)
)

const referenceMark = "\x00"

// HasReference reports whether text as written takes a value from a variable or a file.
func HasReference(written string) bool {
	return slices.ContainsFunc(referencePattern.FindAllString(written, -1), func(found string) bool { return found != "$${" })
}

func onlyReferences(written string) bool {
	return written != "" && bareReference.ReplaceAllString(written, "") == ""
}

// holdsPassword reports whether text has a URL whose password is spelled out, if only as a default.
func holdsPassword(written string) bool {
	// A default in the user's name has a colon too.
	masked := referencePattern.ReplaceAllStringFunc(written, func(reference string) string {
		if onlyReferences(reference) {
			return referenceMark
		}
		_, fallback, _ := strings.Cut(strings.TrimSuffix(reference, "}"), ":-")
		return fallback
	})
	return slices.ContainsFunc(passwordPattern.FindAllStringSubmatch(masked, -1), func(parts []string) bool {
		return strings.Trim(parts[1]+parts[2], referenceMark) != ""
	})
}

// ExpandURL replaces the references in one that was stored as written.
func ExpandURL(written string, lookup func(string) (string, bool)) (Secret, error) {
	d := newDecoder("", lookup)
	expanded, ok := d.expand(nil, NewText("", written), true)
	if !ok {
		return "", errors.New(d.problems[0].Message)
	}
	return Secret(expanded.Value), nil
}

// secretFields are those whose whole value is one. "*" is any name.
var secretFields = [][]string{
	{"connections", "*", "sasl", "password"}, {"connections", "*", "api_key"}, {"gateway", "tokens", "*", "secret"},
	{"connections", "*", "token"}, {"connections", "*", "credential"}, {"connections", "*", "secret_key"}, {"connections", "*", "session_token"},
}

func spellsSecret(path []string, text string) bool {
	isSecret := slices.ContainsFunc(secretFields, func(pattern []string) bool {
		return slices.EqualFunc(pattern, path, func(want, name string) bool { return want == "*" || want == name })
	})
	return isSecret && !onlyReferences(text) || path[0] != "views" && path[0] != "tests" && holdsPassword(text)
}

// Secrets reports each one that the file spells out.
func (doc *Document) Secrets() (problems Problems) {
	doc.root.walk(nil, func(path []string, leaf *tree) {
		if spellsSecret(path, leaf.text) {
			problems.Add(leaf.at, "the catalog stores no secret; write ${NAME} or ${file:/path} in its place, with no default, and set that where the catalog and the workers run")
		}
	})
	for i, line := range strings.Split(doc.source, "\n") {
		if comment := commentPattern.FindString(line); holdsPassword(comment) {
			problems.Add(Pos{doc.file, i + 1, 1}, "the catalog stores no secret, and would store this line's comment; take the password out of it")
		}
	}
	return problems
}

// Reference is a value that a variable or a file has a part in.
type Reference struct {
	// Field is its path in the file.
	Field, Written string
}

// References lists those outside connections.
func (doc *Document) References() (references []Reference) {
	doc.root.walk(nil, func(path []string, leaf *tree) {
		if path[0] != "connections" && HasReference(leaf.text) {
			references = append(references, Reference{strings.Join(path, "."), leaf.text})
		}
	})
	return references
}
