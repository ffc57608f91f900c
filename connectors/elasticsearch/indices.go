package elasticsearch

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"millrace/connectors"
)

// infix follows the user's name in that of every index and alias that millrace adds.
//
// All writes go through an alias, so that they end when it is removed. Its name has capitals, which
// an index's cannot: a delete with a version would otherwise create an index of that name, even
// with require_alias.
const infix = "-millrace-"

// namePattern admits no wildcard or comma, and leaves room for suffixes in the server's 255 bytes.
var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,199}$`)

func checkName(name string) error {
	if namePattern.MatchString(name) {
		return nil
	}
	return &connectors.SetupError{
		Cause:  fmt.Sprintf("%q cannot name an index", name),
		Remedy: "use at most 200 lower-case letters, digits, dots, hyphens and underscores, starting with a letter or digit",
	}
}

// description is what the server holds about one physical index.
type description struct {
	Aliases  map[string]struct{}
	Mappings struct {
		property
		Meta   json.RawMessage `json:"_meta"`
		Source json.RawMessage `json:"_source"`
	}
	Settings struct {
		Index struct {
			UUID    string
			Created string `json:"creation_date"`
			History struct{ UUID string }
		}
	}
}

// property is the mapping of a field. An object's has no Type.
type property struct {
	Type       string
	Properties map[string]property
}

// id changes when the index is made again, or a snapshot is restored over it.
func (d *description) id() string { return d.Settings.Index.UUID + d.Settings.Index.History.UUID }

func (d *description) hasAlias(name string) bool {
	_, has := d.Aliases[name]
	return has
}

// describe returns, by name, the indexes that a name, an alias or a pattern stands for.
func (c *Cluster) describe(ctx context.Context, pattern string) (map[string]*description, error) {
	var indexes map[string]*description
	err := c.call(ctx, esapi.IndicesGetRequest{Index: []string{pattern}, ExpandWildcards: "all"}, &indexes)
	if isGone(err) {
		return nil, nil
	}
	for _, index := range indexes {
		if err == nil && (index == nil || index.id() == "") {
			return nil, c.unreadable(fmt.Errorf("it does not describe the indexes %s", pattern))
		}
	}
	return indexes, err
}

// create makes an index, unless there is one of that name.
func (c *Cluster) create(ctx context.Context, name string, definition object) error {
	err := c.change(ctx, esapi.IndicesCreateRequest{Index: name, Body: body(definition)})
	if refusalIn(err).isOneOf(alreadyExists) {
		return nil
	}
	return c.explainDefinition(name, err)
}

// simulate asks whether the server would create an index, by way of a template that is never
// stored. An account that may not ask learns the answer from create.
func (c *Cluster) simulate(ctx context.Context, name string, definition object) error {
	// A stored template of the same priority that also matches would be an error.
	const unusedPriority = 1<<31 - 17
	_, err := c.send(ctx, esapi.IndicesSimulateTemplateRequest{
		Body: body(object{"index_patterns": []string{name}, "priority": unusedPriority, "template": definition}),
	})
	if err != nil && !connectors.IsRetry(err) && !isBadRequest(err) && refusalIn(err).status >= http.StatusBadRequest {
		return nil
	}
	return c.explainDefinition(name, err)
}

func (c *Cluster) explainDefinition(name string, err error) error {
	if !isBadRequest(err) {
		return err
	}
	r := refusalIn(err)
	// The outer reasons of a simulation speak only of its template.
	for r.CausedBy != nil && r.Type == "illegal_argument_exception" {
		r = &refusal{status: r.status, exception: *r.CausedBy}
	}
	return &connectors.SetupError{
		Cause:  fmt.Sprintf("%s refuses the definition of the index %s: %v", c.name, name, r),
		Remedy: "correct its mappings or settings in the topology",
	}
}
