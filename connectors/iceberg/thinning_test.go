package iceberg

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
)

// wantSomeRowsAsAll compares reads of a few rows with a read of the whole file.
func wantSomeRowsAsAll(t *testing.T, l *lake) {
	source, err := l.source()
	must(t, err)
	rows, err := source.currentRows(t.Context())
	must(t, err)
	file, fields := rows.data[0], rows.metadata.CurrentSchema().Fields()
	var all []string
	must(t, file.storage.readParquet(t.Context(), file, fields, func(_ uint32, packed []byte) error {
		all = append(all, string(packed))
		return nil
	}))
	random := rand.New(rand.NewPCG(5, 0))
	for round := range 30 {
		wanted := roaring.New()
		for range 1 + random.IntN(1+round) {
			wanted.Add(uint32(random.IntN(len(all))))
		}
		// The edges of pages are where a count goes wrong.
		for _, pages := range file.storage.pages.known {
			if edge := pages[random.IntN(len(pages))].firstRow; round%2 == 1 {
				wanted.AddRange(uint64(max(edge-int64(random.IntN(2)), 0)), uint64(edge)+uint64(random.IntN(2)))
			}
		}
		var seen uint64
		must(t, file.storage.readSome(t.Context(), file, fields, wanted, func(position uint32, packed []byte) error {
			seen++
			equal(t, fmt.Sprint("row ", position), all[position], string(packed))
			return nil
		}))
		equal(t, "rows", wanted.GetCardinality(), seen)
	}
	most := 0
	for _, pages := range file.storage.pages.known {
		most = max(most, len(pages))
	}
	equal(t, "a chunk has several pages", true, most > 3)
}

func TestSomeRowsAreReadFromTheirPagesAlone(t *testing.T) {
	t.Parallel()
	t.Run("ours", func(t *testing.T) {
		w := newLake(t).claimed(itemLayout())
		w.limits.rowGroupBytes = 2 << 20
		w.apply(w.putRange(1, 70_000, strings.Repeat("name", 10))...)
		wantSomeRowsAsAll(t, w.lake)
	})
	t.Run("with dictionaries and NULLs", func(t *testing.T) {
		l := newLake(t)
		l.createForeign(itemSchema(ice.PrimitiveTypes.Int64), icecatalog.WithProperties(ice.Properties{"write.parquet.page-size-bytes": "512"}))
		var rows []string
		for id := range 9000 {
			rows = append(rows, fmt.Sprintf(`{"id": %d, "name": %s}`, id, []string{"null", `"a"`, fmt.Sprintf(`"n%d"`, id%500)}[id%7%3]))
		}
		l.appendForeign("[" + strings.Join(rows, ",") + "]")
		wantSomeRowsAsAll(t, l)
	})
}

func FuzzPageHeaders(f *testing.F) {
	w := newLake(f).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	location, _ := localPath(w.files.data[0].FilePath())
	content, err := os.ReadFile(location)
	must(f, err)
	f.Add(content[len("PAR1"):])
	f.Fuzz(func(t *testing.T, chunk []byte) {
		pages, _ := listPages(bytes.NewReader(chunk), 0, int64(len(chunk)), 16)
		for _, p := range pages {
			if p.bytes <= 0 || p.offset+p.bytes > int64(len(chunk)) {
				t.Fatalf("%+v lies outside %d bytes", p, len(chunk))
			}
		}
	})
}
