package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"millrace/catalog/access"
	"millrace/catalog/findings"
	"millrace/catalog/quality"
	"millrace/catalog/resources"
	"millrace/client"
)

const (
	pageSize = 500
	// After so many runs out of steps, a rule sits the rest of the patrol out.
	maxExhausted = 20
	maxReasons   = 5
)

// patrol is one run of all rules over all resources. It holds one page of them at a time.
type patrol struct {
	*lease
	reading   *resources.Reading
	rules     []rule
	report    client.Patrol
	exhausted map[string]int
	census    quality.Census
}

func (l *lease) patrol(ctx context.Context) (client.Patrol, error) {
	reading, err := l.Resources.Begin(ctx, access.Root)
	if err != nil {
		return client.Patrol{}, err
	}
	p := &patrol{lease: l, reading: reading, exhausted: map[string]int{}, census: quality.Census{}}
	p.report = client.Patrol{At: reading.Now.UTC(), Resources: map[string]int{}, Rules: map[string]client.Tally{}}
	var kinds []*resources.Kind
	if p.rules, kinds, err = l.load(reading.Session); err != nil {
		return p.report, err
	}
	p.rules = slices.DeleteFunc(slices.Clone(p.rules), func(r rule) bool { return r.mode == client.Off })
	for _, r := range p.rules {
		if p.report.Rules[r.name] = (client.Tally{}); r.broken != nil {
			p.report.Rules[r.name] = client.Tally{Error: r.broken.Error()}
		}
	}
	// Findings may be left of a kind that is no more.
	names, err := findings.Kinds(reading.Session)
	for _, k := range kinds {
		names = append(names, k.Name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err == nil {
			err = p.walk(ctx, name, resources.Named(kinds, name))
		}
	}
	if err == nil {
		err = p.conclude(ctx)
	}
	p.report.Seconds = l.Now().Sub(reading.Now).Seconds()
	return p.report, err
}

// conclude queues all that is owed, so what a patrol that was cut short has found is told by the next.
func (p *patrol) conclude(ctx context.Context) error {
	versions, err := current(p.reading.Session)
	for _, v := range versions {
		if v.webhook != "" && err == nil {
			err = p.Findings.Report(ctx, v.name, p.write)
		}
	}
	if err != nil {
		return err
	}
	return cmp.Or(p.Findings.TellOwners(ctx, p.reading.Roster, p.write), p.Quality.Review(ctx, p.census, p.reading.Roster, p.write))
}

// walk judges each resource of a kind.
func (p *patrol) walk(ctx context.Context, name string, k *resources.Kind) error {
	span := findings.Span{Kind: name, Rules: map[string]bool{}}
	rules := slices.DeleteFunc(slices.Clone(p.rules), func(r rule) bool { return !r.judges(name) })
	for _, r := range p.rules {
		if r.judges(name) || r.broken != nil {
			span.Rules[r.name] = r.broken == nil
		}
	}
	if len(rules) == 0 {
		return p.settle(ctx, span)
	}
	read := k.Reader(ctx, p.reading, featuresFor(rules, name))
	for {
		page, err := k.List(p.reading, span.After, pageSize)
		if err != nil {
			return err
		}
		read(page)
		span.Last, span.Judged = "", make([]findings.Judged, len(page))
		for i, resource := range page {
			span.Judged[i] = p.judge(name, resource, rules)
			p.census.Count(resource.Team, name)
		}
		if p.report.Resources[name] += len(page); len(page) == pageSize {
			span.Last = page[pageSize-1].Name
		}
		if err := p.settle(ctx, span); err != nil || span.Last == "" {
			return err
		}
		span.After = span.Last
	}
}

func (p *patrol) judge(kind string, resource *resources.Resource, rules []rule) findings.Judged {
	judged := findings.Judged{Resource: resource.Name, Owner: resource.Owner, Team: resource.Team}
	for _, r := range rules {
		verdict, exhausted := client.Verdict{Rule: r.name, Result: client.Failed}, false
		if p.exhausted[r.name] < maxExhausted {
			verdict, exhausted = r.judge(kind, resource, p.reading.Now)
		}
		if exhausted {
			p.exhausted[r.name]++
		}
		if p.report.Rules[r.name] = counted(p.report.Rules[r.name], verdict, resource.Name); verdict.Result != client.Passed {
			judged.Verdicts = append(judged.Verdicts, verdict)
		}
	}
	return judged
}

func counted(t client.Tally, verdict client.Verdict, resource string) client.Tally {
	switch verdict.Result {
	case client.Passed:
		t.Passed++
	case client.Found:
		t.Found++
	case client.Unknown:
		if t.Unknown++; t.Reasons == nil {
			t.Reasons = map[string]int{}
		}
		if len(t.Reasons) < maxReasons || t.Reasons[verdict.Summary] > 0 {
			t.Reasons[verdict.Summary]++
		}
	default:
		if t.Failed++; t.Error == "" {
			t.Error = fmt.Sprintf("on %s: %s", resource, verdict.Summary)
		}
	}
	return t
}

func (p *patrol) settle(ctx context.Context, span findings.Span) error {
	written, err := p.Findings.Reconcile(ctx, span, p.write)
	p.report.Opened, p.report.Changed, p.report.Resolved = p.report.Opened+written.Opened, p.report.Changed+written.Changed, p.report.Resolved+written.Resolved
	return cmp.Or(err, p.keep(ctx))
}
