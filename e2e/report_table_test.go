//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"millrace/client"
	"millrace/internal/testenv"
)

const salesReport = `
    time: at
    where: state <> 'void'
    dimensions: [city, till, {large: price > 50}]
    measures:
      sales: count
      priced: count(price)
      revenue: sum(price)
      buyers: count(distinct buyer)
      visits: count(distinct buyer, till)
      per_buyer: 100 * revenue / buyers
      mean: avg(price)
`

// The server's collation takes the first three for one city, and the first two for one buyer.
var (
	saleCities = []string{"'Zürich'", "'zurich'", "'ZURICH'", "'Bern'", "''", "NULL"}
	saleBuyers = []string{"'ann'", "'Ann'", "'bob'", "'cy'", "'di'", "'ed'", "'flo'", "NULL"}
	// saleFilters has some for each dimension, with what they are in SQL.
	saleFilters = [][]struct {
		filters []string
		sql     string
	}{
		{
			{[]string{"city=zürich"}, "city = 'zurich'"}, {[]string{"city=Bern", "city=ZURICH", "city is null"}, "(city IN ('bern', 'zurich') OR city IS NULL)"},
			{[]string{"city!=bern"}, "NOT city <=> 'bern'"}, {[]string{"city is not null", "city!="}, "city <> ''"}, {[]string{"city~bern|"}, "IFNULL(city, '') IN ('bern', '')"},
		},
		{{[]string{"till=1", "till=3"}, "till IN (1, 3)"}, {[]string{"till is null"}, "till IS NULL"}},
		{{[]string{"large=1"}, "price > 50"}},
	}
	saleDimensions = map[string]string{"city": "city", "till": "till", "large": "price > 50"}
	saleMeasures   = []string{"sales", "priced", "revenue", "buyers", "visits", "per_buyer", "mean"}
)

// tills makes random sales, and random questions about them.
type tills struct {
	*project
	random *rand.Rand
	zone   *time.Location
	start  time.Time
	made   int
}

func (s *tills) pick(values ...string) string { return values[s.random.IntN(len(values))] }

func (s *tills) fields() string {
	at := s.start.Add(time.Duration(s.random.IntN(3*3600)) * time.Second).In(s.zone).Format(time.DateTime)
	// The largest prices add up to more than 64 bits, and none is a double.
	price := s.pick("NULL", "-0.01", "90071992547409930000.07", fmt.Sprintf("%d.%02d", s.random.IntN(100), s.random.IntN(100)), "0.10")
	return fmt.Sprintf("at = %s, city = %s, till = %s, buyer = %s, price = %s, state = %s",
		s.pick("'"+at+"'", "'"+at+"'", "'"+at+"'", "'"+at[:14]+"00'", "NULL"), s.pick(saleCities...), s.pick("1", "2", "3", "NULL"), s.pick(saleBuyers...), price, s.pick("'paid'", "'paid'", "'void'"))
}

func (s *tills) write(count int) {
	statements := []string{"BEGIN"}
	for range count {
		switch id := s.random.IntN(s.made + 1); s.random.IntN(5) {
		case 0:
			statements = append(statements, fmt.Sprintf("DELETE FROM sales WHERE id = %d", id))
		case 1:
			statements = append(statements, fmt.Sprintf("UPDATE sales SET %s WHERE id = %d", s.fields(), id))
		default:
			s.made++
			statements = append(statements, fmt.Sprintf("INSERT INTO sales SET id = %d, %s", s.made, s.fields()))
		}
	}
	s.exec(append(statements, "COMMIT")...)
}

func (s *tills) until(what string, condition func() bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool {
		s.write(3)
		return condition()
	})
}

var sameCity = strings.NewReplacer("Zürich", "zurich", "ZURICH", "zurich")

// answer is MySQL's, as lines. With a step they begin with its start.
func (s *tills) answer(where string, step int, by []string) []string {
	var keys []string
	if step > 0 {
		keys = append(keys, fmt.Sprintf("CAST('1970-01-01' + INTERVAL TIMESTAMPDIFF(MINUTE, '1970-01-01', at) DIV %d * %[1]d MINUTE AS DATETIME)", step))
	}
	for _, name := range by {
		keys = append(keys, saleDimensions[name])
	}
	sql := "SELECT " + strings.Join(append(slices.Clone(keys), "COUNT(*), COUNT(price), SUM(price), COUNT(DISTINCT buyer), COUNT(DISTINCT buyer, till)"), ", ") + " FROM sales WHERE " + where
	for i := range keys {
		sql += fmt.Sprint([]string{" GROUP BY ", ", "}[min(i, 1)], i+1)
	}
	conn := s.mysql.Root(s.t, s.databases["shop"])
	defer conn.Close()
	result, err := conn.Execute(sql + " HAVING COUNT(*) > 0")
	must(s.t, err)
	lines := []string{}
	for i := range result.RowNumber() {
		var cells []string
		for column := range len(keys) + 5 {
			text, _ := result.GetString(i, column)
			if null, _ := result.IsNull(i, column); null {
				text = "NULL"
			}
			cells = append(cells, text)
		}
		measures := cells[len(keys):]
		lines = append(lines, sameCity.Replace(strings.Join(append(cells, quotient(100, measures[2], measures[3]), quotient(1, measures[2], measures[1])), "|")))
	}
	slices.Sort(lines)
	return lines
}

// quotient is the double that is nearest to the exact one.
func quotient(factor int64, dividend, divisor string) string {
	a, known := new(big.Rat).SetString(dividend)
	b, _ := new(big.Rat).SetString(divisor)
	if !known || b.Sign() == 0 {
		return "NULL"
	}
	nearest, _ := a.Mul(a.Quo(a, b), big.NewRat(factor, 1)).Float64()
	return strconv.FormatFloat(nearest, 'g', -1, 64)
}

// reportLines spells the rows that have any events.
func reportLines(data client.ReportData, rows ...client.ReportRow) []string {
	lines := []string{}
	for _, row := range rows {
		var cells []string
		if !row.Time.IsZero() {
			cells = append(cells, row.Time.Format(time.DateTime))
		}
		for _, name := range data.GroupBy[:len(row.Group)] {
			cells = append(cells, *orElse(row.Group[name], "NULL"))
		}
		for _, name := range data.Measures {
			number := *orElse(row.Values[name], json.Number("NULL"))
			if float, err := number.Float64(); err == nil && (name == "per_buyer" || name == "mean") {
				number = json.Number(strconv.FormatFloat(float, 'g', -1, 64))
			}
			cells = append(cells, number.String())
		}
		if *row.Values[data.Measures[0]] != "0" {
			lines = append(lines, sameCity.Replace(strings.Join(cells, "|")))
		}
	}
	slices.Sort(lines)
	return lines
}

func orElse[T any](value *T, otherwise T) *T {
	if value == nil {
		return &otherwise
	}
	return value
}

func (s *tills) wantMySQLsAnswers(api client.Catalog, topology string, questions int) {
	s.t.Helper()
	rows := 0
	for range questions {
		step, from := []int{1, 1, 7, 60, 1440}[s.random.IntN(5)], s.start.Add(time.Duration(s.random.IntN(9000)-600)*time.Second)
		to := from.Add(time.Duration(1+s.random.IntN(9000)) * time.Second)
		q := client.ReportQuery{From: from.Format(time.RFC3339), To: fmt.Sprint(to.UnixMilli()), Step: fmt.Sprint(step, "m"), Measures: saleMeasures}
		// The range is widened to whole steps of the topology's clock.
		const minute = "TIMESTAMPDIFF(MINUTE, '1970-01-01', %s) DIV %d"
		stepOf := func(at string) string { return fmt.Sprintf(minute, at, step) }
		where := fmt.Sprintf("state <> 'void' AND %s BETWEEN %s AND %s", stepOf("at"),
			stepOf(from.In(s.zone).Format("'"+time.DateTime+"'")), stepOf(to.Add(-time.Second).In(s.zone).Format("'"+time.DateTime+"'")))
		for i, name := range []string{"city", "till", "large"} {
			if s.random.IntN(2) == 0 {
				q.GroupBy = append(q.GroupBy, name)
			}
			if choice := saleFilters[i][s.random.IntN(len(saleFilters[i]))]; s.random.IntN(3) == 0 {
				q.Filters, where = append(q.Filters, choice.filters...), where+" AND "+choice.sql
			}
		}
		data, err := api.ReportData(s.t.Context(), topology, "sales", q)
		must(s.t, err)
		asked := fmt.Sprintf("%s: %+v", topology, q)
		wantLines(s.t, "the rows of "+asked, reportLines(data, data.Rows...), s.answer(where, step, q.GroupBy)...)
		if wantLines(s.t, "the total of "+asked, reportLines(data, data.Total), s.answer(where, 0, nil)...); q.GroupBy != nil {
			wantLines(s.t, "the groups of "+asked, reportLines(data, data.Groups...), s.answer(where, 0, q.GroupBy)...)
		}
		rows += len(reportLines(data, data.Rows...))
	}
	if rows < questions {
		s.t.Fatalf("%d questions had only %d rows between them", questions, rows)
	}
}

func TestReportsOnTablesRollUpAsMySQLDoes(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	s := &tills{project: p, random: rand.New(rand.NewPCG(7, 7)), zone: time.FixedZone("", 330*60), start: time.Now().Add(-4 * time.Hour).Truncate(time.Hour)}
	p.zone = "+05:30"
	p.exec("CREATE TABLE sales (id INT PRIMARY KEY, at DATETIME, city VARCHAR(9), till INT, buyer VARCHAR(9), price DECIMAL(24,2), state VARCHAR(9))")
	s.write(400)
	mirror := "sinks:\n  sales: {from: shop.sales, to: lake, table: shop.sales}\n  minutes: {from: sales, to: cache, key: \"minute:{minute}:{city}:{till}:{large}\"}\n"
	p.write(p.header() + mirror + "reports:\n  sales:\n    from: shop.sales" + salesReport)
	api := office{project: p, server: p.addr}.api()
	p.killAt("before-state-commit@3", s)
	p.killAt("after-state-commit@3", s)
	running := p.startLive()
	s.wantMySQLsAnswers(api, topologyName, testenv.Size(40, 400))

	t.Log("an Iceberg table is followed commit by commit")
	r := p.follower()
	r.writeFollower("views:\n  sold: SELECT at, till, price, state, city COLLATE utf8mb4_0900_ai_ci AS city, buyer COLLATE utf8mb4_0900_ai_ci AS buyer FROM lake.shop.sales\n" +
		"reports:\n  plain: {from: lake.shop.sales, time: at}\n  sales:\n    from: sold" + salesReport)
	r.startLive()
	s.write(300)
	p.wait()
	r.wait()
	s.wantMySQLsAnswers(api, topologyName, testenv.Size(30, 300))
	s.wantMySQLsAnswers(office{project: p, server: r.addr}.api(), r.name, testenv.Size(30, 300))
	contains(t, p.command(0, "verify", topologyName+"/minutes").stdout.String(), "no difference")

	t.Log("a second report leaves the first alone, and keeps only its retention")
	running.terminate()
	p.write(p.header() + mirror + "reports:\n  brief: {from: shop.sales, time: at, retention: 2h}\n  sales:\n    from: shop.sales" + salesReport)
	contains(t, p.command(0, "plan", p.file()).stdout.String(), "computes report brief from its tables\n", "leaves shop.sales, sales, report sales alone", "COUNT(DISTINCT buyer) AS buyers")
	p.startLive()
	brief, err := api.ReportData(t.Context(), topologyName, "brief", client.ReportQuery{From: "-1d", Step: "total"})
	must(t, err)
	if age := time.Since(brief.From); age < 2*time.Hour || age > 2*time.Hour+5*time.Minute {
		t.Errorf("its history begins at %s", brief.From)
	}
	kept := s.answer("at >= "+brief.From.Format("'"+time.DateTime+"'"), 0, nil)[0]
	wantLines(t, "what it keeps", reportLines(brief, brief.Total), kept[:strings.Index(kept, "|")])
}
