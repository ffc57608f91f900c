package query

import (
	"slices"
	"strings"
	"testing"

	"millrace/topology"
)

func TestNamesAreFound(t *testing.T) {
	sql := topology.NewText("query", "SELECT 'a.b', x.* /* c.d */\nFROM `my lake` . order.`2024_é` t, u")
	names, err := Names(sql.Value)
	must(t, err)
	var spelled []string
	for _, name := range names {
		spelled = append(spelled, strings.Join(name.Parts, "/"))
	}
	equal(t, "names", []string{"SELECT", "x", "FROM", "my lake/order/2024_é", "t", "u"}, spelled)
}

func TestViewsAreReachedThroughViews(t *testing.T) {
	var views []topology.View
	for _, view := range [][2]string{{"a", "SELECT * FROM b"}, {"b", "SELECT * FROM shop.items JOIN a"}, {"c", "SELECT * FROM bus.clicks"}} {
		views = append(views, topology.View{Name: topology.Text{Value: view[0]}, SQL: topology.Text{Value: view[1]}})
	}
	reached, names, err := Reach(views, "SELECT 'c' FROM a")
	must(t, err)
	if !slices.Equal(reached, []*topology.View{&views[0], &views[1]}) {
		t.Errorf("reached %v", reached)
	}
	names = slices.DeleteFunc(names, func(name Name) bool { return len(name.Parts) == 1 })
	equal(t, "qualified names", 1, len(names))
	equal(t, "table", []string{"shop", "items"}, names[0].Parts)
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"a.b.c", "a..b", ".a", "`a", "/*! a.b */ c", "1.a @x.y 'z", "a . `b` .c -- d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		names, err := Names(sql)
		must(t, err)
		if slices.ContainsFunc(names, func(name Name) bool { return len(name.Parts) == 0 }) {
			t.Fatalf("%q has a name without parts", sql)
		}
	})
}
