package rollup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/status"
)

const (
	// maxCrossings bounds the incidents of one alert. One more then stands for the rest.
	maxCrossings = 20
	// maxUnjudged is how far back a judgement goes when several minutes are complete at once.
	maxUnjudged = 15
	// A value of a dimension that has had no row for so long is no longer expected.
	expectedFor = day
	// maxLabel keeps an incident's part within what the catalog stores.
	maxLabel = 40
)

// Threshold is an alert on a measure, rolled up over some minutes.
type Threshold struct {
	Name, Measure string
	// One of Above and Below may be nil.
	Above, Below     *big.Rat
	Over             Minute
	Filters, ForEach []string
}

// Judge follows one threshold as minutes become complete.
type Judge struct {
	*Report
	Threshold

	// judged is the end of the last window that was looked at, or 0.
	judged Minute
	// crossed is by the key of the group.
	crossed map[string]status.Crossing
	more    int
}

// crossing is one group's in one window. excess says how far past its bound it is.
type crossing struct {
	status.Crossing
	key    string
	excess *big.Rat
}

// Judge looks at each window that has become complete, and returns what is crossed in any of them. With none it
// returns the same as before.
func (j *Judge) Judge(ctx context.Context, h History) ([]status.Crossing, error) {
	measure, err := find("measure", j.Measure, j.measureNames())
	if err != nil {
		return nil, err
	}
	m, complete := j.Measures[measure], MinuteOf(h.Complete, j.Zone)
	first := complete
	if j.judged != 0 {
		first = max(j.judged+1, complete-maxUnjudged+1)
	}
	var found []crossing
	looked := false
	// The first minute that a part knows of may have had rows that it never saw.
	for end := complete; end >= first && end-j.Over > h.since(partsOf([]Measure{m})); end-- {
		if uneven(end-j.Over, end, j.Zone) {
			continue
		}
		more, err := j.window(ctx, h, m, end)
		if err != nil {
			return nil, err
		}
		found, looked = append(found, more...), true
	}
	if j.judged = max(j.judged, complete); looked {
		j.keep(found)
	}
	return j.crossings(), nil
}

func (j *Judge) window(ctx context.Context, h History, m Measure, end Minute) (found []crossing, _ error) {
	groups, err := j.newGrouping(j.Filters, j.ForEach)
	if err == nil && j.Below != nil && len(j.ForEach) > 0 {
		// A value that has fallen silent has no rows to be found by.
		_, err = j.tally(ctx, h, []int{0}, groups, span{from: max(end-j.Over-expectedFor, h.Since[0]), to: end})
	}
	if err != nil {
		return nil, err
	}
	t, err := j.tally(ctx, h, partsOf([]Measure{m}), groups, span{from: end - j.Over, to: end})
	if err != nil {
		return nil, err
	}
	for at, group := range groups.groups {
		value := t.value(m, cell{int32(at), all})
		if value == nil && m.Divisor < 0 {
			value = new(big.Rat)
		}
		side, bound := "above", j.Above
		switch {
		case value == nil:
			continue
		case j.Below != nil && value.Cmp(j.Below) < 0:
			side, bound = "below", j.Below
		case j.Above == nil || value.Cmp(j.Above) <= 0:
			continue
		}
		label, excess := labelOf(groups, int32(at)), new(big.Rat).Sub(value, bound)
		c := crossing{status.Crossing{Alert: j.Threshold.Name, Group: shortened(label)}, group.key, excess.Abs(excess)}
		if label != "" {
			label = fmt.Sprintf(" where %.200s", label)
		}
		c.Summary = fmt.Sprintf("%s of report %s was %s%s in the %s to %s, which is %s %s", m.Name, j.Report.Name, j.briefly(m, value), label,
			status.Span(60*float64(j.Over)), end.Time(j.Zone).Format("15:04 MST"), side, briefly(bound))
		found = append(found, c)
	}
	return found, nil
}

// keep is given crossings of the latest window first. Those that hold already go before any other, so that none is sent twice.
func (j *Judge) keep(found []crossing) {
	seen := map[string]bool{}
	found = slices.DeleteFunc(found, func(c crossing) (repeated bool) {
		repeated, seen[c.key] = seen[c.key], true
		return repeated
	})
	novelty := func(c crossing) int {
		if _, holds := j.crossed[c.key]; holds {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(found, func(a, b crossing) int { return cmp.Or(novelty(a)-novelty(b), b.excess.Cmp(a.excess)) })
	crossed := map[string]status.Crossing{}
	for _, c := range found[:min(len(found), maxCrossings)] {
		// An incident keeps the spelling that it began with.
		if known, holds := j.crossed[c.key]; holds {
			c.Group = known.Group
		}
		crossed[c.key] = c.Crossing
	}
	j.crossed, j.more = crossed, len(found)-len(crossed)
}

func (j *Judge) crossings() (all []status.Crossing) {
	for _, c := range j.crossed {
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b status.Crossing) int { return strings.Compare(a.Group, b.Group) })
	if j.more > 0 {
		all = append(all, status.Crossing{
			Alert: j.Threshold.Name, Group: "others",
			Summary: fmt.Sprintf("%s of report %s is past its threshold for %d more values of %s", j.Measure, j.Report.Name, j.more, strings.Join(j.ForEach, " and ")),
		})
	}
	return all
}

func labelOf(groups *grouping, at int32) string {
	var terms []string
	shown := groups.show(at)
	for _, name := range groups.names() {
		if value := shown[name]; value == nil {
			terms = append(terms, name+" is null")
		} else if strings.ContainsFunc(*value, func(r rune) bool { return !strconv.IsPrint(r) || r == ',' }) {
			terms = append(terms, name+"="+strconv.Quote(*value))
		} else {
			terms = append(terms, name+"="+*value)
		}
	}
	return strings.Join(terms, ",")
}

func shortened(label string) string {
	if len(label) <= maxLabel {
		return label
	}
	sum := sha256.Sum256([]byte(label))
	return fmt.Sprintf("%s~%x", strings.ToValidUTF8(label[:maxLabel-9], ""), sum[:4])
}

func (j *Judge) briefly(m Measure, value *big.Rat) string {
	if spelled := j.spell(m, value); spelled != nil && m.Divisor < 0 {
		return spelled.String()
	}
	nearest, _ := value.Float64()
	rounded, _ := new(big.Rat).SetString(strconv.FormatFloat(nearest, 'e', 5, 64))
	return briefly(cmp.Or(rounded, value))
}

func briefly(value *big.Rat) string {
	digits, _ := value.FloatPrec()
	return value.FloatString(digits)
}
