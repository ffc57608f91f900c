package rollup

import (
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"millrace/client"
	"millrace/internal/row"
	"millrace/internal/state"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shop is a report by city, with a count and the distinct users.
type shop struct {
	*Report
	History
	t testing.TB
}

func newShop(t testing.TB, zone *time.Location, start time.Time) *shop {
	store, err := state.Open(t.TempDir(), 1<<20)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	number := row.Type{Kind: row.Int, Size: 8}
	return &shop{t: t, Report: &Report{
		Name: "shop", Zone: zone, Dimensions: []row.Column{{Name: "city", Type: row.Type{Kind: row.Text, Collation: "utf8mb4_0900_ai_ci"}}},
		Parts:    []Part{{client.CountMeasure, []row.Type{number}}, {client.DistinctMeasure, []row.Type{number}}},
		Measures: []Measure{{"sales", 0, -1, nil}, {"users", 1, -1, nil}, {"each", 0, 1, big.NewRat(1, 1)}},
	}, History: History{
		Sets: []*state.Set{store.Set("count"), store.Set("users")}, Since: []Minute{MinuteOf(start, zone), MinuteOf(start, zone)},
		Complete: start, Now: start.Add(24 * time.Hour), Scratch: store.Scratch(),
	}}
}

// minute fills the first one that is open with a sale to each of so many users in each city, and completes it.
func (s *shop) minute(sales map[string]int) {
	key := MinuteOf(s.Complete, s.Zone).AppendKey(nil)
	for city, count := range sales {
		dimensions := row.AppendBytes(nil, []byte(city))
		s.Sets[0].Add(key, row.AppendInt(dimensions, int64(count)), 1)
		for user := range count {
			s.Sets[1].Add(key, row.AppendInt(dimensions, int64(user)), 1)
		}
	}
	s.Complete = s.Complete.Add(time.Minute)
}

func (s *shop) wantCrossed(j *Judge, want string) {
	s.t.Helper()
	crossings, err := j.Judge(s.t.Context(), s.History)
	must(s.t, err)
	var groups []string
	for _, c := range crossings {
		groups = append(groups, "<"+c.Group+">")
	}
	if got := strings.Join(groups, ""); got != want {
		s.t.Fatalf("at %s, %v is crossed; want %s", s.Complete, crossings, want)
	}
}

var noon = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

func TestAValueThatFallsSilentIsBelowUntilItIsNoLongerExpected(t *testing.T) {
	s := newShop(t, time.UTC, noon)
	j := &Judge{Report: s.Report, Threshold: Threshold{Name: "a", Measure: "sales", Below: big.NewRat(3, 1), Over: 2, ForEach: []string{"city"}}}
	for _, step := range []struct {
		sales map[string]int
		want  string
	}{
		// No window that has the report's first minute, or any before, is judged.
		{map[string]int{"bern": 1}, ""}, {map[string]int{"bern": 1, "rome": 9}, ""},
		{map[string]int{"bern": 2}, ""}, {map[string]int{"bern": 2}, "<city=rome>"},
		{map[string]int{"bern": 2, "ROME": 1}, "<city=rome>"}, {map[string]int{"bern": 2, "Rome": 2}, ""},
		{nil, "<city=ROME><city=bern>"},
	} {
		s.minute(step.sales)
		s.wantCrossed(j, step.want)
	}
	s.wantCrossed(j, "<city=ROME><city=bern>")
	s.Complete = s.Complete.Add(25 * time.Hour)
	s.wantCrossed(j, "")
}

func TestASpikeCountsWhenSeveralMinutesCompleteAtOnce(t *testing.T) {
	s := newShop(t, time.UTC, noon)
	users := &Judge{Report: s.Report, Threshold: Threshold{Name: "a", Measure: "users", Above: big.NewRat(5, 1), Over: 2, Filters: []string{"city!=oslo"}}}
	ratio := &Judge{Report: s.Report, Threshold: Threshold{Name: "b", Measure: "each", Below: big.NewRat(1, 2), Over: 1}}
	s.minute(map[string]int{"bern": 9})
	for range 3 {
		s.minute(map[string]int{"bern": 5, "rome": 5, "oslo": 50})
	}
	s.wantCrossed(users, "")
	for _, count := range []int{6, 1, 1} {
		s.minute(map[string]int{"bern": count})
	}
	s.wantCrossed(users, "<>")
	s.minute(nil)
	s.wantCrossed(users, "")
	// A ratio of nothing is past no threshold.
	s.wantCrossed(ratio, "")
}

func TestManyCrossingsAreFewIncidentsThatStayTheSame(t *testing.T) {
	s := newShop(t, time.UTC, noon)
	j := &Judge{Report: s.Report, Threshold: Threshold{Name: "a", Measure: "sales", Above: new(big.Rat), Over: 1, ForEach: []string{"city"}}}
	rising, falling, want := map[string]int{}, map[string]int{}, ""
	for i := 10; i < 40; i++ {
		if rising[fmt.Sprint(i)], falling[fmt.Sprint(i)] = i, 50-i; i >= 20 {
			want += fmt.Sprintf("<city=%d>", i)
		}
	}
	s.minute(nil)
	for _, sales := range []map[string]int{rising, falling} {
		s.minute(sales)
		s.wantCrossed(j, want+"<others>")
	}
}

func TestTheHourThatClocksSkipOrRepeatIsNotJudged(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	must(t, err)
	for _, change := range []time.Time{time.Date(2030, 3, 31, 1, 0, 0, 0, time.UTC), time.Date(2030, 10, 27, 1, 0, 0, 0, time.UTC)} {
		s := newShop(t, berlin, change.Add(-70*time.Minute))
		j := &Judge{Report: s.Report, Threshold: Threshold{Name: "a", Measure: "sales", Below: big.NewRat(5, 1), Above: big.NewRat(5, 1), Over: 5}}
		for i := range 140 {
			s.minute(map[string]int{fmt.Sprint(i): 1})
			s.wantCrossed(j, "")
		}
		data, err := s.Data(t.Context(), s.History, client.ReportQuery{From: fmt.Sprint(change.Unix() - 4200), To: fmt.Sprint(s.Complete.Unix())})
		must(t, err)
		for _, r := range data.Rows {
			if *r.Values["sales"] == "0" {
				t.Fatalf("there is an empty minute at %s", r.Time)
			}
		}
		if *data.Total.Values["sales"] != "140" {
			t.Errorf("the total around %s is %s", change, *data.Total.Values["sales"])
		}
	}
}

func TestARangeOverWhichTheClocksGoBackHasAllItsRows(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	must(t, err)
	change := time.Date(2030, 10, 27, 1, 0, 0, 0, time.UTC)
	s := newShop(t, berlin, change.Add(-70*time.Minute))
	for i := range 80 {
		s.minute(map[string]int{fmt.Sprint(i): 1})
	}
	s.Now = s.Complete
	// Each has minutes of both passes, and so is widened to the whole of the repeated hour.
	for _, q := range []client.ReportQuery{{}, {From: "-20m"}, {From: "2030-10-27T00:50:00Z", To: "2030-10-27T01:10:00Z"}} {
		data, err := s.Data(t.Context(), s.History, q)
		if err != nil || *data.Total.Values["sales"] != "70" {
			t.Errorf("%+v has %d rows, from %s to %s, and the error %v", q, len(data.Rows), data.From, data.To, err)
		}
	}
}

func TestAnswersHaveTheLeadingGroupsAndEveryStep(t *testing.T) {
	s := newShop(t, time.UTC, noon)
	// So many values do not fit the memory for sorting.
	s.minute(map[string]int{"bern": 20_000, "rome": 3, "oslo": 1})
	s.minute(nil)
	s.minute(map[string]int{"rome": 20_001})
	s.Now = s.Complete.Add(time.Second)
	data, err := s.Data(t.Context(), s.History, client.ReportQuery{From: "-1h", To: "2030-02-01", GroupBy: []string{"City"}, Measures: []string{"users", "each"}, Limit: 2})
	must(t, err)
	var got []string
	for _, r := range append(append(data.Rows, data.Groups...), data.Total) {
		got = append(got, fmt.Sprint(r.Time.Format("04 "), *r.Values["users"], r.Values["each"] != nil, r.Open))
	}
	const want = "00 3true false, 00 20000true false, 01 0false false, 01 0false false, 02 20001true false, 02 0false false, 03 0false true, 03 0false true, " +
		"00 20001true true, 00 20000true true, 00 20001true true"
	if strings.Join(got, ", ") != want || data.MoreGroups != 1 || !data.From.Equal(noon) {
		t.Errorf("from %s, with %d more groups:\n%s\nwant:\n%s", data.From, data.MoreGroups, strings.Join(got, ", "), want)
	}
}

func (s *shop) ask(query string) error {
	values, _ := url.ParseQuery(query)
	q, err := ParseQuery(values)
	if err == nil {
		_, err = s.Data(s.t.Context(), s.History, q)
	}
	return err
}

func TestAWrongQuestionIsToldItsRemedy(t *testing.T) {
	s := newShop(t, time.UTC, noon)
	for query, want := range map[string]string{
		"groupby=city": `try "group_by"`, "measures=user": `try "users"`, "step=90s": "whole minutes", "from=yesterday": "such as -6h", "from=-1h&to=-2h": "must be before",
		"filter=city": "is no filter", "filter=city~a)|(b": "the filter on city", "limit=1001": "from 1 to 1000", "from=-1h&to=2031-01-01": "a longer step", "from=-1h&to=9999-01-01": "at most 402 days",
	} {
		if err, ok := errors.AsType[Mistake](s.ask(query)); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", query, err, want)
		}
	}
}

func FuzzQuestion(f *testing.F) {
	f.Add("from=now-2d&to=1896091200.5&step=1h30m&group_by=city&filter=city!~b.*&filter=city is not null&complete=true&limit=3")
	f.Add("from=0001-01-01&to=2030-01-31T12:01:00%2B01:00&step=total&measures=each,sales")
	s := newShop(f, time.UTC, noon)
	s.minute(map[string]int{"bern": 2, "\xff": 1})
	f.Fuzz(func(t *testing.T, query string) {
		s.t = t
		if err := s.ask(query); err != nil && !errors.As(err, new(Mistake)) {
			t.Fatal(err)
		}
	})
}
