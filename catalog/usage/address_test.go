package usage

import (
	"slices"
	"testing"
)

func TestAKeyIsOfEachFamilyThatCouldHaveMadeIt(t *testing.T) {
	const server = "redis://cache/0/"
	var all families
	for _, pattern := range []string{"order:*", "order:*:lines", "order:eu:*", "orders:*", "*:lines", `a\?:*`, "no-star"} {
		all.add(server + pattern)
	}
	all.add("s3://lake/order:*")
	for key, want := range map[string][]string{
		server + "order:7":          {"order:*"},
		server + "order:eu:7:lines": {"*:lines", "order:*", "order:*:lines", "order:eu:*"},
		server + "orders:":          {"orders:*"},
		server + "a?:1":             {`a\?:*`},
		server + "order":            nil,
		server + "no-star":          nil,
		"redis://cache/1/order:7":   nil,
		"s3://lake/order:7":         nil,
	} {
		var have []string
		for _, address := range all.of(key) {
			have = append(have, address[len(server):])
		}
		if slices.Sort(have); !slices.Equal(have, want) {
			t.Errorf("%s: got %q, want %q", key, have, want)
		}
	}
}
