//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/testenv"
)

func TestViewInElasticsearch(t *testing.T) {
	t.Parallel()
	search := testenv.SharedElasticsearch(t)
	index := search.NewName(t)
	p, writes := newShop(t, 3000)
	sales := sink{name: "found", from: "sales"}
	save := func(sinks string) {
		p.write(fmt.Sprintf("%s  search: {type: elasticsearch, url: %q}\nviews:\n  sales: %q\nsinks:\n%s", p.header(), search.URL, salesView, sinks))
	}

	save("  bag: {from: shop.visits, to: search}\n  typo: {from: sales, to: search, fields: {titel: text}}\n")
	refused := p.command(2, "check", p.file()).stderr.String()
	contains(t, refused, "table visits has no primary key")
	contains(t, refused, `no column "titel"`)

	save(fmt.Sprintf("  found: {from: sales, to: search, index: %s, fields: {Title: text}}\n  stock: {from: shop.stock, to: search, index: '%[1]s-{table}'}\n", index))
	p.sinks = []sink{sales, {name: "stock"}}
	p.command(0, "check", p.file())
	// wantFound does not refresh: what wait has waited for can be searched.
	wantFound := func() {
		t.Helper()
		p.wait()
		want, got := map[string]string{}, map[string]string{}
		for _, r := range p.answer(sales) {
			if strings.HasPrefix(r["title"], "product ") {
				want[r["id"]] = r["customer"] + " " + r["total"]
			}
		}
		var answer struct {
			Hits struct {
				Hits []struct {
					ID     string `json:"_id"`
					Source struct {
						Customer string
						Total    json.Number
					} `json:"_source"`
				}
			}
		}
		must(t, json.Unmarshal(search.Do(t, http.MethodPost, "/"+index+"/_search", `{"size":10000,"query":{"match":{"title":"PRODUCT"}}}`), &answer))
		for _, hit := range answer.Hits.Hits {
			got[hit.ID] = hit.Source.Customer + " " + hit.Source.Total.String()
		}
		if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
			t.Fatalf("of %d rows (-MySQL +found):\n%s", len(want), diff)
		}
		p.verify()
	}

	p.killAt("mid-sink-write/found@2", writes)
	p.command(0, "run", p.file(), "--once")
	p.killAt("mid-sink-write/found@2", writes)
	writes.write(50)
	running := p.startLive()
	wantFound()
	wantNoResync(running)
	p.comparing("shop.stock", "store/stock").exits(0)

	search.Do(t, http.MethodPut, "/"+index+"/_doc/stray", `{"id":-1}`)
	contains(t, p.command(3, "verify", p.file()).stdout.String(), "stray")
	search.Do(t, http.MethodDelete, "/"+index, "")
	writes.write(20)
	wantFound()
}
