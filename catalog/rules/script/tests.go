package script

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/catalog/resources"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/topology"
)

const maxTests = 200

// test is one that a script declares.
type test struct {
	at               topology.Pos
	name, want, says string
	features, params map[string]any
}

// Trial is how one test went.
type Trial struct {
	Name string       `json:"name"`
	At   topology.Pos `json:"-"`
	Want string       `json:"want"`
	// Failure is empty if it passed.
	Failure string `json:"failure,omitempty"`
}

// Test runs the script's tests, with the parameters at their defaults unless a test sets them.
func (s *Script) Test() (trials []Trial) {
	for _, t := range s.tests {
		trial := Trial{Name: t.name, At: t.at, Want: t.want}
		if err := s.try(t); err != nil {
			trial.Failure = err.Error()
		}
		trials = append(trials, trial)
	}
	return trials
}

func (s *Script) try(t test) error {
	tuned := *s
	if problems := tuned.initialise(t.params); problems != nil {
		return fmt.Errorf("%s", problems[0].Message)
	}
	name, _ := t.features["kind"].(string)
	kind := s.kinds[cmp.Or(name, s.Rule.Kinds[0])]
	if kind == nil {
		return fmt.Errorf("the rule is not for the kind %q", name)
	}
	resource, err := t.resource(*kind)
	if err != nil {
		return err
	}
	v, _ := tuned.Judge(kind.Name, resource, s.source.Now)
	said := strings.Join(append([]string{v.Summary}, v.Evidence...), "; ")
	if v.Result != t.want {
		return fmt.Errorf("want %s, got %s", t.want, strings.TrimSuffix(v.Result+": "+said, ": "))
	}
	if !strings.Contains(said, t.says) {
		return fmt.Errorf("want it to say %q, got %q", t.says, said)
	}
	return nil
}

// resource has the test's features, and for the others nothing: 0, False, None or empty.
func (t test) resource(kind client.Kind) (*resources.Resource, error) {
	r := &resources.Resource{Name: "example"}
	for _, feature := range kind.Features {
		r.Set(feature.Name, resources.Zero(feature.Type))
	}
	r.Set("kind", kind.Name)
	r.Set("name", r.Name)
	for _, name := range slices.Sorted(maps.Keys(t.features)) {
		feature, value := resources.FeatureOf(kind, name), t.features[name]
		if feature == nil {
			return nil, fmt.Errorf("a %s has no feature %q%s", kind.Name, name, suggest.Clause(name, resources.FeatureNames(kind)))
		}
		_, unknown := value.(resources.Unknown)
		if seconds, whole := value.(int64); whole && feature.Type == client.TimeFeature {
			value = time.Unix(seconds, 0)
		} else if value != nil && !unknown {
			var err error
			if value, err = resources.Convert(value, feature.Type); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		r.Set(name, value)
	}
	return r, nil
}

// guess returns a kind with the features that tests give values to.
func guess(name string, tests []test) *client.Kind {
	kind := resources.NewKind(name, "").Kind
	for _, t := range tests {
		for _, given := range slices.Sorted(maps.Keys(t.features)) {
			of := typeOf(t.features[given])
			switch feature := resources.FeatureOf(kind, given); {
			case feature == nil:
				kind.Features = append(kind.Features, client.Feature{Name: given, Type: of})
			case feature.Type == "", of == client.FloatFeature && feature.Type == client.IntFeature, of == client.RecordsFeature && feature.Type == client.ListFeature:
				feature.Type = of
			}
		}
	}
	return &kind
}
