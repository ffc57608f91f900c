package topology

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var partOfURL = refusal{[]string{"host", "port", "user", "username", "password", "database", "db"}, `is not a field; it is part of "url"`}

// connection leaves Type empty unless it is one that this version has.
func (d *decoder) connection(f field) Connection {
	c := Connection{Name: f.name}
	m := d.mapping(f, "the connection "+value{Text: f.name}.shown())
	if m == nil {
		return c
	}
	if c.Type = m.connectionType(); c.Type == "" {
		return c
	}
	own := systemNamed(c.Type).connection
	refusals := elsewhere(func(s system) *section { return s.connection }, "is for %s connections only")
	if own.option("url") != nil {
		refusals = append(refusals, partOfURL)
	}
	m.allow([]*section{connectionSection, own}, refusals...)
	switch c.Type {
	case MySQL:
		m.mysql(&c)
	case Redis:
		if address, ok := m.serverURL("url", m.option("url").example, "redis", "rediss", "unix"); ok {
			c.URL, c.URLAt = Secret(address.Value), address.Pos
		}
		c.Tables = m.tables(c.Name.Value, (*mapping).redisTable)
	case Iceberg:
		m.catalog(&c)
	case Kafka:
		m.cluster(&c)
	case HBase:
		m.hbase(&c)
	case Elasticsearch:
		m.elasticsearch(&c)
	}
	return c
}

func (m *mapping) connectionType() string {
	defer m.strictly()()
	m.sections = []*section{connectionSection}
	if _, found := m.find("type"); !found {
		m.allow(everyConnectionSection(), partOfURL)
	}
	kind, ok := m.text("type")
	if !ok || !m.checkChoice(kind, "connection type", m.option("type").takes) {
		return ""
	}
	if kind.Value == openSearch {
		return Elasticsearch
	}
	return kind.Value
}

// serverURL checks a URL's outline, and leaves its options to the connector.
func (m *mapping) serverURL(name, example string, schemes ...string) (value, bool) {
	address, ok := m.text(name)
	return m.checkURL(address, ok, name, example, schemes...)
}

func (m *mapping) checkURL(address value, given bool, name, example string, schemes ...string) (value, bool) {
	if !given {
		return value{}, false
	}
	scheme, _, hasAuthority := strings.Cut(address.Value, "://")
	if !hasAuthority || !slices.Contains(schemes, strings.ToLower(scheme)) {
		m.problems.Add(address.Pos, "the %s must start with %s://, as in %s", name, schemes[0], example)
		return value{}, false
	}
	// An @ after the host means that a bare / ? or # has cut a password in two.
	parsed, err := url.Parse(address.Value)
	if err != nil || parsed.Fragment != "" || strings.Contains(parsed.EscapedPath()+parsed.RawQuery, "@") {
		m.problems.Add(address.Pos, "the url cannot be read; check its host and port, and give a password with special characters as ${NAME}, or percent-encoded")
		return value{}, false
	}
	return address, true
}

var fileOptionPattern = regexp.MustCompile(`(?i)^[^=]*(ca|cert|key)=`)

// withAbsoluteOptions rewrites the options that name files, and keeps the rest as written.
func (d *decoder) withAbsoluteOptions(address value) string {
	base, query, found := strings.Cut(address.Value, "?")
	if !found {
		return base
	}
	options := strings.Split(query, "&")
	for i, option := range options {
		name := fileOptionPattern.FindString(option)
		if path, err := url.QueryUnescape(option[len(name):]); name != "" && path != "" && err == nil {
			options[i] = name + url.QueryEscape(d.absolute(path, address.Pos))
		}
	}
	return base + "?" + strings.Join(options, "&")
}
