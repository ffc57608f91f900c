package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Personal is the tag of personal data. On a column, it follows the column's values downstream.
const Personal = "personal"

// Location is where a dataset is, in OpenLineage's terms: mysql://db:3306 and ads.slots, for one.
type Location struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Shape is what a server, or a topology, says of a dataset.
type Shape struct {
	Location Location `json:"location"`
	// Connection and Table are what a topology calls it.
	Connection string `json:"connection,omitempty"`
	Table      string `json:"table"`
	// Type is that of its connection, such as mysql.
	Type   string   `json:"type"`
	Fields []Field  `json:"columns,omitempty"`
	Key    []string `json:"key,omitempty"`
	// Format is that of a topic's records.
	Format string `json:"format,omitempty"`
	// Proposed says that the columns were guessed from a sample.
	Proposed bool `json:"proposed,omitempty"`
	// Rows and Bytes are estimates, or nil where there is none.
	Rows  *int64 `json:"rows,omitempty"`
	Bytes *int64 `json:"bytes,omitempty"`
	// Storage is how discovery tells the catalog of it. A dataset's Usage has it.
	Storage *Storage `json:"-"`
}

// Field is a dataset's column.
type Field struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable,omitempty"`
	// Description and Tags are people's.
	Description string   `json:"description,omitempty"`
	Tags        []string `json:"tags,omitempty"`
	// PersonalFrom is the column upstream whose Personal tag has followed its values here.
	PersonalFrom *ColumnRef `json:"personal_from,omitempty"`
}

// ColumnRef names a dataset's column.
type ColumnRef struct {
	Dataset string `json:"dataset"`
	Column  string `json:"column,omitempty"`
}

// Dataset is a table, a topic, an index or a family of keys.
type Dataset struct {
	// Name is CONNECTION.TABLE, where that is free.
	Name string `json:"name"`
	// Aliases are its other names.
	Aliases []string `json:"aliases,omitempty"`
	Shape
	Owner       string   `json:"owner,omitempty"`
	Description string   `json:"description,omitempty"`
	Tags        []string `json:"tags,omitempty"`
	// HoldsPersonal says that it, or one of its columns, is tagged Personal or has such values.
	HoldsPersonal bool `json:"holds_personal,omitempty"`
	SchemaVersion int  `json:"schema_version"`
	// Gone says that its server no longer has it. Searches leave it out.
	Gone bool `json:"gone,omitempty"`
}

// Annotation changes what people say of a dataset or, with Column, of one column. Nil fields stay as they are.
type Annotation struct {
	Column      string    `json:"column,omitempty"`
	Owner       *string   `json:"owner,omitempty"`
	Description *string   `json:"description,omitempty"`
	Tags        *[]string `json:"tags,omitempty"`
}

// Schema is one version of a dataset's columns.
type Schema struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	Fields  []Field   `json:"columns"`
	Key     []string  `json:"key,omitempty"`
	// Changes say how it differs from the version before.
	Changes []string `json:"changes,omitempty"`
}

// The directions of lineage.
const (
	Upstream   = "upstream"
	Downstream = "downstream"
)

// LineageQuery narrows a dataset's lineage.
type LineageQuery struct {
	// Column follows only that one.
	Column string
	// Direction is empty for both. Depth 0 is 10 jobs, and the most is 50.
	Direction string
	Depth     int
}

// Lineage is the jobs and datasets around a dataset.
type Lineage struct {
	Datasets []LineageNode `json:"datasets"`
	Edges    []Edge        `json:"edges"`
	// Truncated says that there are more than the 2000 edges returned.
	Truncated bool `json:"truncated,omitempty"`
}

// LineageNode is a dataset at some jobs' distance, which is negative upstream.
type LineageNode struct {
	Name          string `json:"name"`
	Type          string `json:"type"`
	Owner         string `json:"owner,omitempty"`
	Distance      int    `json:"distance"`
	HoldsPersonal bool   `json:"holds_personal,omitempty"`
}

// Edge says that a job makes one dataset from another. It has columns only if the query has one.
type Edge struct {
	From ColumnRef `json:"from"`
	To   ColumnRef `json:"to"`
	Job  Job       `json:"job"`
	// Indirect says that the column decides which rows there are, as in a filter or a join.
	Indirect bool `json:"indirect,omitempty"`
}

// Job is a topology's sink or index, or with Namespace another engine's job.
type Job struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Part      string `json:"part,omitempty"`
}

// Impact is what dropping a column, or a whole dataset, would break.
type Impact struct {
	Breaks []Break `json:"breaks"`
	// Readers have loaded the dataset, or one that breaks, through the Iceberg endpoint.
	Readers   []Reader `json:"readers,omitempty"`
	Truncated bool     `json:"truncated,omitempty"`
}

// Break is one job that would stop or, at a Distance over 1, be fed by one that does.
type Break struct {
	Job      Job    `json:"job"`
	Owner    string `json:"owner,omitempty"`
	Distance int    `json:"distance"`
	// Dataset is what it writes, and Columns those that are made from the dropped one.
	Dataset string   `json:"dataset"`
	Columns []string `json:"columns,omitempty"`
	// Rows says that the dropped column decides which rows the dataset has.
	Rows bool `json:"rows,omitempty"`
	// Unsure says that the job has not told which columns it reads.
	Unsure bool `json:"unsure,omitempty"`
}

// Reader is someone who has loaded a table through the Iceberg endpoint.
type Reader struct {
	Dataset string    `json:"dataset"`
	Name    string    `json:"name"`
	Team    string    `json:"team,omitempty"`
	Agent   string    `json:"agent,omitempty"`
	Reads   int64     `json:"reads"`
	LastAt  time.Time `json:"last_at"`
}

// Search finds datasets that have a word starting with each word of the text, in their name, columns,
// description, owner or tags. tag:X, owner:X, type:X, connection:X and column:X must match whole.
func (c Catalog) Search(ctx context.Context, text string, paging Paging) (Page[Dataset], error) {
	return get[Page[Dataset]](ctx, c, route("datasets")+paging.with("q", text))
}

// Dataset returns one.
func (c Catalog) Dataset(ctx context.Context, name string) (Dataset, error) {
	return get[Dataset](ctx, c, route("datasets", name))
}

// Annotate changes a dataset's owner, description or tags.
func (c Catalog) Annotate(ctx context.Context, name string, annotation Annotation) (Dataset, error) {
	return submit[Dataset](ctx, c, http.MethodPatch, route("datasets", name), annotation)
}

// Schemas lists a dataset's versions, newest first.
func (c Catalog) Schemas(ctx context.Context, name string, paging Paging) (Page[Schema], error) {
	return get[Page[Schema]](ctx, c, route("datasets", name, "schemas")+paging.with())
}

// Sample reads up to 20 rows from the dataset's server.
func (c Catalog) Sample(ctx context.Context, name string) (Sample, error) {
	return get[Sample](ctx, c, route("datasets", name, "sample"))
}

// Lineage returns what a dataset is made from, and what is made from it.
func (c Catalog) Lineage(ctx context.Context, name string, q LineageQuery) (Lineage, error) {
	return get[Lineage](ctx, c, route("datasets", name, "lineage")+query("column", q.Column, "direction", q.Direction, "depth", number(q.Depth)))
}

// Impact says what breaks if a column is dropped, or with none the dataset.
func (c Catalog) Impact(ctx context.Context, name, column string) (Impact, error) {
	return get[Impact](ctx, c, route("datasets", name, "impact")+query("column", column))
}

// Readers lists who has loaded a table through the Iceberg endpoint, by name.
func (c Catalog) Readers(ctx context.Context, name string, paging Paging) (Page[Reader], error) {
	return get[Page[Reader]](ctx, c, route("datasets", name, "readers")+paging.with())
}

// SendLineage gives the catalog another engine's OpenLineage event.
func (c Catalog) SendLineage(ctx context.Context, event json.RawMessage) error {
	return c.client.callWith(ctx, http.MethodPost, "/api/v1/lineage", event, nil)
}

// OpenLineage returns a topology's lineage as OpenLineage events, one for each sink and index.
func (c Catalog) OpenLineage(ctx context.Context, topology string) ([]json.RawMessage, error) {
	return get[[]json.RawMessage](ctx, c, route("topologies", topology, "openlineage"))
}
