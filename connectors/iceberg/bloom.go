package iceberg

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	ice "github.com/apache/iceberg-go"

	"millrace/internal/row"
)

// A filter's size is a power of two. The largest holds bloomRows values with one false answer in
// a hundred, so row groups end there: a hit then costs little, and no filter is half empty.
const (
	bloomBytes = 128 << 10
	bloomRows  = 100 * batchRows
	// bloomSizes is how many halvings a row group of fewer values has to choose from.
	bloomSizes = 7
)

// ParseBloom returns the number of the column that a term of bloom names. An error gives the cause and the remedy.
func ParseBloom(name string, columns []row.Column, earlier []int) (int, error) {
	column, err := needColumn(columns, name)
	switch {
	case err != nil:
		return 0, err
	case slices.Contains(earlier, column):
		return 0, setupError("name it once", "%s already has a bloom filter", columns[column].Name)
	case heldType(columns[column]).Equals(ice.PrimitiveTypes.Float64):
		// A filter would tell 0 from -0, which SQL does not.
		return 0, setupError("leave it out, or cast it to a DECIMAL in the view", "%s is %s, which is too inexact for a bloom filter", columns[column].Name, columns[column].Type)
	}
	return column, nil
}

func bloomOptions(name string) []parquet.WriterProperty {
	return []parquet.WriterProperty{
		parquet.WithBloomFilterEnabledFor(name, true), parquet.WithAdaptiveBloomFilterEnabledFor(name, true),
		parquet.WithBloomFilterCandidatesFor(name, bloomSizes), parquet.WithMaxBloomFilterBytes(bloomBytes),
	}
}

// bloomProperties ask other engines for the same filters in the files that they rewrite.
func (s *Sink) bloomProperties() ice.Properties {
	properties := ice.Properties{}
	for _, column := range s.config.Bloom {
		properties["write.parquet.bloom-filter-enabled.column."+s.columns[column].name] = "true"
	}
	return properties
}
