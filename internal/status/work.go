package status

import "slices"

// Work counts the records that it has read and written since it started.
func (r Report) Work() (records int64) {
	for _, source := range r.Sources {
		records += source.Changes
	}
	return records + r.written(func(string) bool { return true })
}

// Written counts those that some of its sinks and indexes have been given.
func (r Report) Written(parts ...string) int64 {
	return r.written(func(name string) bool { return slices.Contains(parts, name) })
}

func (r Report) written(counts func(name string) bool) (records int64) {
	for _, sink := range r.Sinks {
		if counts(sink.Name) {
			records += sink.Records
		}
	}
	for _, index := range r.Indexes {
		if counts(index.Name) {
			records += index.Records
		}
	}
	return records
}
