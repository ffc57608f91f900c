package script

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"go.starlark.net/starlark"

	"millrace/catalog/resources"
	"millrace/client"
	"millrace/internal/suggest"
)

// opaque is most of a value that scripts can only pass around.
type opaque struct{}

func (opaque) Freeze()               {}
func (opaque) Truth() starlark.Bool  { return true }
func (opaque) Hash() (uint32, error) { return 0, fmt.Errorf("it cannot be a key") }

// verdict is what finding and unknown return. As an error it ends a check that has read an unknown feature.
type verdict struct {
	opaque
	result, summary, remedy string
	evidence                []string
}

func (v *verdict) Type() string   { return v.result }
func (v *verdict) String() string { return v.result }
func (v *verdict) Error() string  { return v.summary }

// subject is the resource that a check is given.
type subject struct {
	opaque
	kind     *client.Kind
	resource *resources.Resource
	// read keeps a list from being made again each time that it is named.
	read map[string]starlark.Value
}

func (s *subject) Type() string        { return s.kind.Name }
func (s *subject) String() string      { return s.resource.Name }
func (s *subject) AttrNames() []string { return resources.FeatureNames(*s.kind) }

func (s *subject) Attr(name string) (starlark.Value, error) {
	if value, ok := s.read[name]; ok {
		return value, nil
	}
	value := s.resource.Value(name)
	if unknown, ok := value.(resources.Unknown); ok {
		switch {
		case resources.FeatureOf(*s.kind, name) == nil:
			return nil, fmt.Errorf("a %s has no feature %q%s", s.kind.Name, name, suggest.Clause(name, s.AttrNames()))
		case unknown.Failed:
			return nil, &verdict{result: client.Failed, summary: unknown.Reason}
		}
		return nil, &verdict{result: client.Unknown, summary: unknown.Reason}
	}
	made := toStarlark(value)
	if list, ok := made.(*starlark.List); ok {
		if list.Freeze(); s.read == nil {
			s.read = map[string]starlark.Value{}
		}
		s.read[name] = list
	}
	return made, nil
}

func listOf[T any](items []T) starlark.Value {
	values := make([]starlark.Value, len(items))
	for i, item := range items {
		values[i] = toStarlark(item)
	}
	return starlark.NewList(values)
}

// toStarlark gives a time as seconds since 1970.
func toStarlark(value any) starlark.Value {
	switch v := value.(type) {
	case nil:
		return starlark.None
	case bool:
		return starlark.Bool(v)
	case int:
		return starlark.MakeInt(v)
	case int64:
		return starlark.MakeInt64(v)
	case float64:
		return starlark.Float(v)
	case time.Time:
		if v.IsZero() {
			return starlark.None
		}
		return starlark.MakeInt64(v.Unix())
	case []string:
		return listOf(v)
	case []any:
		return listOf(v)
	case []map[string]any:
		return listOf(v)
	case map[string]any:
		record := starlark.NewDict(len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			_ = record.SetKey(starlark.String(key), toStarlark(v[key])) // A new dict takes any string.
		}
		return record
	}
	return starlark.String(fmt.Sprint(value))
}

// fromStarlark returns a value as JSON would give it, but with whole numbers as int64. It has been weighed.
func fromStarlark(value starlark.Value) any {
	switch v := value.(type) {
	case starlark.NoneType:
		return nil
	case starlark.Bool:
		return bool(v)
	case starlark.Int:
		if n, small := v.Int64(); small {
			return n
		}
		return float64(v.Float())
	case starlark.Float:
		return float64(v)
	case *verdict:
		return resources.Unknown{Reason: v.summary}
	case *starlark.Dict:
		record := map[string]any{}
		for key, item := range v.Entries() {
			record[textOf(key)] = fromStarlark(item)
		}
		return record
	case starlark.Iterable:
		items := []any{}
		for item := range starlark.Elements(v) {
			items = append(items, fromStarlark(item))
		}
		return items
	}
	return textOf(value)
}

func textOf(value starlark.Value) string {
	if text, ok := starlark.AsString(value); ok {
		return text
	}
	return value.String()
}

// typeOf names the type of what fromStarlark gave, or is empty.
func typeOf(value any) string {
	switch value.(type) {
	case bool:
		return client.BoolFeature
	case int64:
		return client.IntFeature
	case float64:
		return client.FloatFeature
	case string:
		return client.TextFeature
	case []any:
		if _, err := resources.Convert(value, client.ListFeature); err != nil {
			return client.RecordsFeature
		}
		return client.ListFeature
	}
	return ""
}
