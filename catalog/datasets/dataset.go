// Package datasets knows what tables, topics and indexes there are, what people say of them, and
// which is made from which.
package datasets

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

// Service answers for the datasets. What changes them as part of a larger change takes a session instead.
type Service struct {
	db *store.DB
	// Now dates reads.
	Now func() time.Time
}

// New returns one.
func New(db *store.DB) *Service { return &Service{db, time.Now} }

// trust says whose word on a dataset's columns stands. The numbers are stored.
type trust int

const (
	// hearsay is from another engine.
	hearsay trust = iota
	// A reader may declare only the columns that it needs, and may have them from the catalog.
	asRead
	sampled
	asWritten
	// certain is the server's own word.
	certain
)

// dataset is one row. Its place, a digest of its location, is what tells it from others.
type dataset struct {
	id               int64
	name, connection string
	gone             bool
	record
}

// record is a stored format.
type record struct {
	Shape   client.Shape `json:"shape"`
	Trust   trust        `json:"trust"`
	Version int          `json:"version"`
	// Listed says that discovery has seen it, and so can tell when it goes.
	Listed bool   `json:"listed,omitempty"`
	Owner  string `json:"owner,omitempty"`
	// Notes are by column in lower case, and under "" the dataset's own. They outlast a column.
	Notes map[string]note `json:"notes,omitempty"`
	// Inherited has the columns that hold personal data from upstream, likewise.
	Inherited map[string]origin `json:"inherited,omitempty"`
	// Shown takes the place of a name that is closed or dropped. Aliases are the others that work.
	Shown   string   `json:"shown,omitempty"`
	Aliases []string `json:"aliases,omitempty"`
}

type note struct {
	Description string   `json:"description,omitempty"`
	Tags        []string `json:"tags,omitempty"`
}

type origin struct {
	Dataset int64  `json:"dataset"`
	Column  string `json:"column"`
}

const selectDataset = "SELECT d.id, d.name, d.connection, d.gone, d.record FROM datasets d "

func (d *dataset) fields() []any {
	return []any{&d.id, &d.name, &d.connection, &d.gone, store.JSON(&d.record)}
}

func placeOf(location client.Location) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q", location.Namespace, location.Name))
	return hex.EncodeToString(sum[:16])
}

// addressOf is the name of a dataset that cannot have CONNECTION.TABLE.
func addressOf(location client.Location) string {
	address := strings.TrimSuffix(location.Namespace, "/") + "/" + strings.TrimPrefix(location.Name, "/")
	if len(address) > store.MaxName {
		address = strings.ToValidUTF8(address[:store.MaxName/2], "") + "~" + placeOf(location)
	}
	return address
}

// find returns nil if there is none.
func find(s store.Session, column string, value any) (*dataset, error) {
	d := &dataset{}
	found, err := s.Scan(selectDataset+"WHERE "+column+" = ?", store.Args{value}, d.fields()...)
	if !found {
		return nil, err
	}
	return d, nil
}

// named takes an alias too, even a dropped one.
func named(s store.Session, name string) (*dataset, error) {
	alias, err := AliasOf(s, name)
	if err != nil {
		return nil, err
	}
	d, err := find(s, "name", alias.Target)
	if err == nil && d == nil {
		err = web.Problemf(http.StatusNotFound, "there is no dataset %q; `millrace catalog search` finds them, and `millrace catalog discover CONNECTION` lists new ones", name)
	}
	return d, err
}

// column returns one as the dataset spells it.
func (d *dataset) column(name string) (string, error) {
	var known []string
	for _, field := range d.Shape.Fields {
		if known = append(known, field.Name); strings.EqualFold(field.Name, name) {
			return field.Name, nil
		}
	}
	return "", web.Problemf(http.StatusNotFound, "%s has no column %q%s", d.name, name, suggest.Clause(name, known))
}

// save stores a dataset, new or changed, with its search terms.
func (d *dataset) save(tx store.Session) (err error) {
	if d.id == 0 {
		d.id, err = tx.Insert("INSERT INTO datasets (name, place, connection, gone, record) VALUES (?, ?, ?, ?, ?)",
			d.name, placeOf(d.Shape.Location), d.connection, d.gone, store.JSON(d.record))
	} else {
		err = tx.Exec("UPDATE datasets SET name = ?, connection = ?, gone = ?, record = ? WHERE id = ?", d.name, d.connection, d.gone, store.JSON(d.record), d.id)
	}
	if err != nil {
		return err
	}
	return d.index(tx)
}

func (d *dataset) describe(s store.Session) (client.Dataset, error) {
	own := d.Notes[""]
	described := client.Dataset{
		Name: d.shown(), Aliases: d.Aliases, Shape: d.Shape, Owner: d.Owner, Description: own.Description, Tags: own.Tags,
		HoldsPersonal: d.holdsPersonal(), SchemaVersion: d.Version, Gone: d.gone,
	}
	described.Connection, described.Fields = d.connection, slices.Clone(d.Shape.Fields)
	for i := range described.Fields {
		field := &described.Fields[i]
		key := strings.ToLower(field.Name)
		field.Description, field.Tags = d.Notes[key].Description, d.Notes[key].Tags
		if from, found := d.Inherited[key]; found {
			field.PersonalFrom = &client.ColumnRef{Column: from.Column}
			if _, err := s.Scan("SELECT name FROM datasets WHERE id = ?", store.Args{from.Dataset}, &field.PersonalFrom.Dataset); err != nil {
				return described, err
			}
		}
	}
	return described, nil
}

// Get returns a dataset.
func (s *Service) Get(ctx context.Context, name string) (client.Dataset, error) {
	d, err := named(s.db.Read(ctx), name)
	if err != nil {
		return client.Dataset{}, err
	}
	return d.describe(s.db.Read(ctx))
}

// NameAt returns the name of the dataset at a location, or "".
func NameAt(s store.Session, location client.Location) (name string, err error) {
	_, err = s.Scan("SELECT name FROM datasets WHERE place = ?", store.Args{placeOf(location)}, &name)
	return name, err
}
