package datasets

import (
	"maps"
	"slices"

	"millrace/catalog/store"
	"millrace/client"
)

// Surveyed is a dataset as a patrol reads it, in bulk. Its columns have no notes.
type Surveyed struct {
	ID int64
	client.Dataset
	// Listed says that discovery has seen it on its server.
	Listed bool
	// Personal names, in lower case, the columns that are tagged so, and Inherited those that have such values from upstream.
	Personal, Inherited []string
}

func (d *dataset) surveyed() *Surveyed {
	own := d.Notes[""]
	s := &Surveyed{ID: d.id, Listed: d.Listed, Inherited: slices.Sorted(maps.Keys(d.Inherited)), Dataset: client.Dataset{
		Name: d.name, Shape: d.Shape, Owner: d.Owner, Description: own.Description, Tags: own.Tags, HoldsPersonal: d.holdsPersonal(), SchemaVersion: d.Version, Gone: d.gone,
	}}
	s.Connection = d.connection
	for column, said := range d.Notes {
		if column != "" && said.isPersonal() {
			s.Personal = append(s.Personal, column)
		}
	}
	slices.Sort(s.Personal)
	return s
}

func survey(s store.Session, where string, args ...any) ([]*Surveyed, error) {
	rows, err := store.List(s, selectDataset+"WHERE "+where, args, (*dataset).fields)
	all := make([]*Surveyed, len(rows))
	for i := range rows {
		all[i] = rows[i].surveyed()
	}
	return all, err
}

// Survey returns up to limit datasets that are not gone, in order of their names, from the one after a name.
func Survey(s store.Session, after string, limit int) ([]*Surveyed, error) {
	return survey(s, "name > ? AND gone = 0 ORDER BY name LIMIT ?", after, limit)
}

// SurveyNamed returns one, or a problem with the status 404.
func SurveyNamed(s store.Session, name string) (*Surveyed, error) {
	d, err := named(s, name)
	if err != nil {
		return nil, err
	}
	return d.surveyed(), nil
}

// NameFor is the name that a dataset which the catalog does not know yet is to have.
func NameFor(shape client.Shape) string {
	if shape.Connection == "" {
		return addressOf(shape.Location)
	}
	return shape.Connection + "." + shape.Table
}

// SurveyAt returns those that are known at some locations.
func SurveyAt(s store.Session, locations []client.Location) (map[client.Location]*Surveyed, error) {
	found := map[client.Location]*Surveyed{}
	for some := range slices.Chunk(locations, 500) {
		places := make([]string, len(some))
		for i, location := range some {
			places[i] = placeOf(location)
		}
		list, args := store.In(places)
		all, err := survey(s, "place IN "+list, args...)
		if err != nil {
			return nil, err
		}
		for _, d := range all {
			found[d.Location] = d
		}
	}
	return found, nil
}
