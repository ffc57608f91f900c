package topology

import (
	"encoding/json"
	"slices"
	"strings"
)

// object is a part of a JSON Schema.
type object = map[string]any

// JSONSchema describes the file to editors, in draft 7, which the most of them read. It accepts every
// file that Parse does, and some more: a sink's fields depend on a connection, which it cannot look up.
func JSONSchema() []byte {
	schema := mappingSchema(topSection)
	schema["$schema"], schema["title"], schema["type"] = "http://json-schema.org/draft-07/schema#", "millrace topology", "object"
	schema["patternProperties"] = object{"^x-": true}
	text, _ := json.MarshalIndent(schema, "", "  ") // It holds only maps, lists and scalars.
	return append(text, '\n')
}

// mappingSchema allows the fields of all the sections, and requires those of the first.
func mappingSchema(sections ...*section) object {
	properties := object{}
	for _, s := range sections {
		for _, o := range s.options {
			property := o.schema()
			if other, shared := properties[o.name].(object); shared {
				property = object{"anyOf": []object{other, property}, "description": other["description"].(string) + "\n" + s.title + ": " + property["description"].(string)}
			}
			properties[o.name] = property
		}
	}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	var required []string
	for _, o := range sections[0].options {
		if o.example != "" {
			required = append(required, o.name)
		}
	}
	if required != nil {
		schema["required"] = required
	}
	return schema
}

func (o option) schema() object {
	schema := o.takes.schema()
	description := strings.ToUpper(o.meaning[:1]) + o.meaning[1:] + "."
	if o.example == "" && o.fallback+o.otherwise != "" {
		description += " Default: " + o.fallback + o.otherwise + "."
	}
	schema["description"] = description
	return schema
}

func (s shape) schema() object {
	// Any value may be a variable, and one that is empty counts as left out.
	orVariable := func(others ...object) object {
		return object{"anyOf": append(others, object{"type": []string{"string", "null"}, "pattern": `\$\{`})}
	}
	flag := []object{{"type": "boolean"}, {"type": "string", "pattern": "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])$"}}
	switch s.what {
	case aNumber:
		return orVariable(object{"type": "integer", "minimum": 1}, object{"type": "string", "pattern": "^[0-9]+$"})
	case aDuration:
		return orVariable(object{"type": "string", "pattern": `^\+?(0|([0-9.]+(ns|us|µs|ms|s|m|h|d))+)$`}, object{"const": 0})
	case aFlag:
		return orVariable(flag...)
	case aChoice:
		return orVariable(object{"enum": s.choices})
	case aType:
		return object{"type": "string", "examples": []string{"bigint", "int", "decimal(12,2)", "double", "boolean", "varchar(64)", "text", "datetime(3)", "date", "json"}}
	case aRow:
		return object{"type": []string{"object", "array"}}
	case aMapping:
		return mappingSchema(s.of)
	case aSwitch:
		return orVariable(append(flag, mappingSchema(s.of))...)
	case aShorthand:
		return object{"if": object{"type": "object"}, "then": mappingSchema(s.of), "else": s.each.schema()}
	case anyMapping, aCondition:
		return object{"type": []string{"object", "null"}}
	case someFields, someDimensions:
		return object{"type": []string{"object", "array", "string", "null"}}
	case aList:
		return object{"if": object{"type": "array"}, "then": object{"items": s.each.schema()}, "else": s.each.schema()}
	case byName:
		return object{"type": []string{"object", "null"}, "additionalProperties": s.each.schema()}
	case aConnection:
		return connectionSchema()
	case aSink:
		return mappingSchema(everySinkSection()...)
	}
	return object{"type": []string{"string", "number", "boolean", "null"}}
}

func connectionSchema() object {
	schema := mappingSchema(connectionSection)
	delete(schema, "additionalProperties")
	var cases []object
	for _, s := range systems {
		names := []string{s.name}
		if s.name == Elasticsearch {
			names = append(names, openSearch)
		}
		cases = append(cases, object{
			"if":   object{"properties": object{"type": object{"enum": names}}, "required": []string{"type"}},
			"then": mappingSchema(&section{options: slices.Concat(connectionSection.options, s.connection.options)}),
		})
	}
	schema["allOf"] = cases
	return schema
}
