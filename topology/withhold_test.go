package topology

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestSecretsAreWithheldAndRestoredFromAnotherVersion(t *testing.T) {
	const file = `version: 1 # mysql://u:hunter2@db
name: shop
notify: [{type: slack, url: "https://hooks/hunter2"}]
connections:
  db:    {type: mysql, urls: ["mysql://u:hunter2@a/x", "mysql://u:hunter2@b/x", "mysql://u:${PASSWORD}@c/x"]}
  cache: {type: redis, url: "redis://cache?password=${OTHER:-hunter2}"}
  bus:   {type: kafka, brokers: [k], sasl: {user: u, password: hunter2}}
views: {v: SELECT 1 FROM db.t}
`
	read := func(text string) *Document {
		doc, err := ReadDocument("shop.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return doc
	}
	handed := read(file).Withheld()
	if strings.Contains(handed, "hunter2") || !strings.Contains(handed, "${PASSWORD}@c") {
		t.Fatalf("it hands out:\n%s", handed)
	}
	restored, lacking := read(handed).Restore(read(file))
	if got, want := read(restored).Entries("connections"), read(file).Entries("connections"); len(lacking) > 0 || !maps.Equal(got, want) {
		t.Errorf("it lacks %v, and has %v", lacking, got)
	}
	if _, lacking := read(handed).Restore(read(strings.Replace(file, "@b/x", "@elsewhere/x", 1))); !slices.Equal(lacking, []string{"connections.db.urls"}) {
		t.Errorf("with another server it lacks %v", lacking)
	}
}
