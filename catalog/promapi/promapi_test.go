package promapi

import (
	"fmt"
	"strings"
	"testing"
)

func TestPromQLThatAReportAnswers(t *testing.T) {
	for query, want := range map[string]string{
		`a:b:c`: "{a:b:c [] false [] 0}",
		`sum by (city, "till",) (a:b:c{city=~"(Bern|St\\. Gallen)", till!='it\'s', x="", y!=""})`: `{a:b:c [city~(Bern|St\. Gallen) till!=it's x~ y!~] true [city till] 0}`,
		"sum(sum_over_time({\"a:b:c\", city!~`\\d`}[3601s])) by(city)":                            `{a:b:c [city!~\d] true [city] 3660000000000}`,
		`{__name__="a:b:c"}`: "{a:b:c [] false [] 0}",
		`{__name__=~".+"}`:   "{ [] false [] 0}",
	} {
		if parsed, err := parse(query); fmt.Sprintf("%v", parsed) != want {
			t.Errorf("%s gives %v, %v; want %s", query, parsed, err, want)
		}
	}
	// Each would be a wrong number if it were taken for what is near it.
	for _, query := range []string{"", "rate(a[1m])", "avg(a)", "sum without (x) (a)", "a / b", "a offset 1h", "sum(a", "a[5m]", `a{x=1}`, `a{x="1",x="2"}`, `a{"x=1,y"="z"}`, "sum_over_time(a[0m])"} {
		if parsed, err := parse(query); err == nil || !strings.Contains(err.Error(), "sum by") {
			t.Errorf("%s gives %v, %v", query, parsed, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`sum by (a) (sum_over_time(m{b=~"c\\.", d!='e', "m"}[1h]))`)
	f.Fuzz(func(t *testing.T, query string) {
		if parsed, err := parse(query); err == nil && (parsed.over < 0 || !parsed.summed && parsed.by != nil) {
			t.Fatalf("%q gives %v", query, parsed)
		}
	})
}
