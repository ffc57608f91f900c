package flink

import (
	"regexp"
	"strings"

	"millrace/topology"
)

var (
	variablePattern = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)\}$`)
	// referencePattern also matches $${, which stands for ${.
	referencePattern = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}`)
	accountPattern   = regexp.MustCompile(`^[a-zA-Z]+://(\$\{[^}]*\}|[^:@/]*)(?::(.*))?@`)
	notInVariable    = regexp.MustCompile(`\W`)
)

// written returns a connection's field as its file or the catalog has it. Of a list it gives each item.
func (x *exporter) written(c *topology.Connection, path ...string) []string {
	content := x.Source.Content
	if c.Registered {
		content = []byte(x.Source.Registered[c.Name.Value])
	} else {
		path = append([]string{"connections", c.Name.Value}, path...)
	}
	doc, _ := topology.ReadDocument(x.Source.File, content) // It has been parsed before.
	return doc.Written(path...)
}

// variable returns text that is exactly one ${NAME}, and otherwise nothing.
func (x *exporter) variable(written string) string {
	match := variablePattern.FindStringSubmatch(written)
	if match == nil {
		return ""
	}
	x.variables[match[1]] = true
	return written
}

// secret returns the variable that a secret is written as. For any other it makes one up, such as ${SHOP_PASSWORD}.
func (x *exporter) secret(c *topology.Connection, role, written string) string {
	if kept := x.variable(written); kept != "" {
		return kept
	}
	made := strings.ToUpper(notInVariable.ReplaceAllString(c.Name.Value+"_"+role, "_"))
	if made[0] <= '9' {
		made = "_" + made
	}
	return x.variable("${" + made + "}")
}

// secretField is secret for a field whose whole value is one.
func (x *exporter) secretField(c *topology.Connection, path ...string) string {
	return x.secret(c, strings.Join(path, "_"), strings.Join(x.written(c, path...), ""))
}

// password is secret for the one in a URL as written.
func (x *exporter) password(c *topology.Connection, role, writtenURL string) string {
	written := ""
	if account := accountPattern.FindStringSubmatch(writtenURL); account != nil {
		written = account[2]
	}
	return x.secret(c, role, written)
}

// withReferences quotes text as written, in which each ${NAME} stays. It is not ok for other kinds of reference.
func (x *exporter) withReferences(written string) (sql string, ok bool) {
	var parts []string
	done := 0
	for _, span := range referencePattern.FindAllStringIndex(written, -1) {
		if span[0] > done {
			parts = append(parts, quote(written[done:span[0]]))
		}
		switch reference := written[span[0]:span[1]]; {
		case reference == "$${":
			parts = append(parts, quote("${"))
		case x.variable(reference) != "":
			parts = append(parts, "'"+reference+"'")
		default:
			return "", false
		}
		done = span[1]
	}
	if done < len(written) || done == 0 {
		parts = append(parts, quote(written[done:]))
	}
	if len(parts) == 1 {
		return parts[0], true
	}
	return "(" + strings.Join(parts, " || ") + ")", true
}

// addSecret takes text with variables in it, which quote would hide.
func (o *options) addSecret(key, text string) {
	o.addQuoted(key, "'"+strings.ReplaceAll(oneLine(text), "'", "''")+"'")
}
