package resources

import (
	"fmt"
	"strings"
	"testing"
)

func spelled(t *testing.T, text string) string {
	t.Helper()
	kind := People().Kind
	all, err := ReadFile(kind, "people", []byte(text))
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, r := range all {
		e, err := entryOf(kind, r)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprint(e.name, " ", e.owner, " ", string(e.features)))
	}
	return strings.Join(lines, "\n")
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const want = "u1 ads {\"lead\":true}\n17 ads {\"departed\":\"2025-03-01T00:00:00Z\"}"
	for _, text := range []string{
		"name,team,lead,departed\nu1,ads,true,\n17,ads,,2025-03-01\n",
		"name,team,lead,departed\ru1,ads,true,\r17,ads,,2025-03-01\r",
		"name,team,lead,departed\nu1,ads,true,\n17,ads,,2025-03-01T01:00:00+0100\n",
		"name,team,lead,departed\nu1,ads,true,\n17,ads,,2025-03-01 01:00:00+01\n",
		"\r\n Name ; Team ; LEAD ; Departed ;\r\nu1;ads;Yes;;\r\n;;;;\r\n17; \"ads\";;1 Mar 2025;\r\n",
		"name\tteam\tlead\tdeparted\nu1\tads\t1\t\nname\tteam\tlead\tdeparted\n17\tads\t\t2025/3/1",
		`{"name": "u1", "team": "ads", "lead": true, "departed": null}` + "\n\n" + `{"name": 17, "owner": "ads", "departed": "2025-03-01T01:00:00+01:00"}`,
		`[{"name": "u1", "team": "ads", "lead": true},` + "\n" + ` {"name": "17", "team": "ads", "departed": "2025-03-01"}]`,
	} {
		if got := spelled(t, text); got != want {
			t.Errorf("%s\nreads as\n%s", text, got)
		}
	}
}

func TestMistakesInAFileHaveTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"name,departed\nu1,\n\nu2,01/03/2025\n":                      `people:4: departed: "01/03/2025" is not a time with the year first`,
		"name,laed\nu1,\nu2,\n":                                      `people:2: the kind person has no feature "laed"; try "lead"`,
		"name,notify\nu1,slack=https://hooks.example/s3cret\n":       "people:2: notify: the catalog stores this url",
		"Staff list\nname,team\n":                                    "people: line 1 must be a header",
		"name,team\nDoe, J,ads\n":                                    "people: line 2 does not have one cell for each name",
		"[{\"name\": \"u1\"},\n{\"name\": \"u2\", \"lead\": \"x\"}]": `people:2: lead: "x" is not true or false`,
		`[{"name": "u1"}`:                                            "people: the JSON is cut short",
	} {
		if got := spelled(t, text); !strings.HasPrefix(got, want) || strings.Contains(got, "\n") || strings.Contains(got, "s3cret") {
			t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func FuzzReadFile(f *testing.F) {
	f.Add("name,team,lead\nu1,\"a,b\",yes\n")
	f.Add(`[{"name": "u1", "departed": "2025-03-01"}, null]`)
	f.Fuzz(func(t *testing.T, text string) { spelled(t, text) })
}
