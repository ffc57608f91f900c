package retire

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/suggest"
	"millrace/internal/web"
	"millrace/topology"
)

const (
	hoursInMonth = 730
	gibibyte     = 1 << 30
	maxPrice     = 1e9
)

// coresOf adds up what workers have measured. Of a topology that goes on, it takes the outputs' share of its work.
func coresOf(job client.RetiredJob, reports []status.Report) (cores *float64) {
	var parts []string
	for _, id := range job.Outputs {
		parts = append(parts, partOf(id))
	}
	for _, report := range reports {
		if report.Process == nil || report.Process.Cores == nil {
			continue
		}
		share := 1.0
		if !job.Withdrawn {
			share = float64(report.Written(parts...)) / float64(max(report.Work(), 1))
		}
		cores = cmp.Or(cores, new(float64))
		*cores += *report.Process.Cores * share
	}
	return cores
}

func savingsOf(r client.Retirement, prices client.Prices) client.Savings {
	savings := client.Savings{Currency: prices.Currency}
	for _, d := range r.Datasets {
		savings.Bytes += d.Bytes
		savings.Monthly += float64(d.Bytes) / gibibyte * prices.GiBMonth[d.Type]
	}
	for _, job := range r.Jobs {
		if job.Cores != nil {
			savings.Cores += *job.Cores
		}
	}
	savings.Monthly += savings.Cores * hoursInMonth * prices.CoreHour
	return savings
}

func pricesIn(s store.Session) (client.Prices, error) {
	prices := client.Prices{GiBMonth: map[string]float64{}}
	_, err := s.Scan("SELECT prices FROM prices", nil, store.JSON(&prices))
	return prices, err
}

var (
	currencyCode = regexp.MustCompile(`^[A-Z]{3}$`)
	storageTypes = []string{topology.Iceberg, topology.Redis, topology.Kafka, topology.Elasticsearch, topology.HBase}
)

func checkPrices(prices client.Prices) error {
	if !currencyCode.MatchString(prices.Currency) {
		return web.NewProblem(http.StatusBadRequest, "the currency is a code of three capitals, such as USD or EUR")
	}
	for kind := range prices.GiBMonth {
		if !slices.Contains(storageTypes, kind) {
			return web.Problemf(http.StatusBadRequest, "no sink is of the type %.40q%s", kind, suggest.Clause(kind, storageTypes))
		}
	}
	for _, price := range append(slices.Collect(maps.Values(prices.GiBMonth)), prices.CoreHour) {
		if price < 0 || price > maxPrice || math.IsNaN(price) {
			return web.Problemf(http.StatusBadRequest, "a price is from 0 to %.0f", maxPrice)
		}
	}
	return nil
}

// SetPrices also prices the finished retirements that have none in this currency, so that all can be added up.
func (s *Service) SetPrices(ctx context.Context, actor access.Actor, prices client.Prices) (client.Prices, error) {
	if err := cmp.Or(actor.Needs(client.Admin, "set prices"), checkPrices(prices)); err != nil {
		return prices, err
	}
	if prices.GiBMonth == nil {
		prices.GiBMonth = map[string]float64{}
	}
	return prices, s.DB.Write(ctx, func(tx store.Session) error {
		ended, err := store.List(tx, selectRetirement+"WHERE due_at = ?", store.Args{int64(never)}, (*retirement).fields)
		for _, r := range ended {
			if err == nil && r.State == client.Finished && r.Savings.Currency != prices.Currency {
				r.Savings = savingsOf(r.Retirement, prices)
				err = r.save(tx, time.Time{})
			}
		}
		return cmp.Or(err, tx.Exec("REPLACE INTO prices VALUES (1, ?)", store.JSON(prices)),
			actor.Did(tx, "set", "prices", prices.Currency, "%v for a core's hour, and for a GiB's month %v", prices.CoreHour, prices.GiBMonth))
	})
}

// Savings adds up the retirements, by team.
func (s *Service) Savings(ctx context.Context) (report client.SavingsReport, err error) {
	read := s.DB.Read(ctx)
	if report.Prices, err = pricesIn(read); err != nil {
		return report, err
	}
	all, err := store.List(read, selectRetirement, nil, (*retirement).fields)
	none := client.Savings{Currency: report.Prices.Currency}
	report.Total, report.Teams = client.TeamSavings{Saved: none, Expected: none}, []client.TeamSavings{}
	teams := map[string]*client.TeamSavings{}
	for _, r := range all {
		if r.State == client.Restored {
			continue
		}
		if teams[r.Team] == nil {
			teams[r.Team] = &client.TeamSavings{Team: r.Team, Saved: none, Expected: none}
		}
		savings := r.describe(report.Prices).Savings
		for _, tally := range []*client.TeamSavings{&report.Total, teams[r.Team]} {
			count, sum := &tally.Pending, &tally.Expected
			if r.ended() {
				count, sum = &tally.Finished, &tally.Saved
			}
			*count, sum.Bytes, sum.Cores, sum.Monthly = *count+1, sum.Bytes+savings.Bytes, sum.Cores+savings.Cores, sum.Monthly+savings.Monthly
		}
	}
	for _, tally := range teams {
		report.Teams = append(report.Teams, *tally)
	}
	slices.SortFunc(report.Teams, func(a, b client.TeamSavings) int {
		return cmp.Or(cmp.Compare(b.Saved.Monthly, a.Saved.Monthly), cmp.Compare(b.Saved.Bytes, a.Saved.Bytes), cmp.Compare(a.Team, b.Team))
	})
	return report, err
}
