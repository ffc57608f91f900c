package rules

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/features"
	"millrace/catalog/health"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
)

// compiled is all current rules, kept so that each apply need not compile them.
type compiled struct {
	// from spells all that they depend on. A script's top level may read the time.
	from  string
	rules []rule
}

// load returns every current rule, and every kind. The caller must not change the list.
func (s *Service) load(read store.Session) ([]rule, []*resources.Kind, error) {
	kinds, err := s.Resources.Kinds(read)
	if err != nil {
		return nil, nil, err
	}
	versions, err := current(read)
	if err != nil {
		return nil, nil, err
	}
	described := resources.Described(kinds)
	spelled, err := json.Marshal(described)
	now := &compiled{from: fmt.Sprint(s.Now().Truncate(time.Minute).Unix(), string(spelled))}
	for _, v := range versions {
		now.from += fmt.Sprint(" ", v.name, "@", v.number)
	}
	if last := s.compiled.Load(); last != nil && last.from == now.from {
		return last.rules, kinds, err
	}
	for _, v := range versions {
		now.rules = append(now.rules, s.compile(v, "", described))
	}
	s.compiled.Store(now)
	return now.rules, kinds, err
}

// Check runs the rules on one resource, and stores nothing.
func (s *Service) Check(ctx context.Context, actor access.Actor, kind, name string, live bool) (client.Check, error) {
	return s.check(ctx, actor, kind, true, func(reading *resources.Reading, k *resources.Kind) (*resources.Resource, error) {
		reading.Live = live
		return k.Find(ctx, reading, name)
	})
}

// Advise implements registry.Advisor.
func (s *Service) Advise(ctx context.Context, actor access.Actor, draft *health.Surveyed, whole bool) (client.Check, error) {
	return s.check(ctx, actor, client.KindTopology, whole, func(*resources.Reading, *resources.Kind) (*resources.Resource, error) {
		return features.Topology(draft), nil
	})
}

// Admit implements registry.Advisor.
func (s *Service) Admit(read store.Session, owner string, creates bool) (warning string, _ error) {
	return s.Quality.Admit(read, owner, creates)
}

// check reads the features that rules use, or with whole all.
func (s *Service) check(ctx context.Context, actor access.Actor, kind string, whole bool, find func(*resources.Reading, *resources.Kind) (*resources.Resource, error)) (check client.Check, _ error) {
	reading, err := s.Resources.Begin(ctx, actor)
	if err != nil {
		return check, err
	}
	reading.Single = true
	k, err := s.Resources.Kind(reading.Session, kind)
	if err != nil {
		return check, err
	}
	resource, err := find(reading, k)
	if err != nil {
		return check, err
	}
	rules, _, err := s.load(reading.Session)
	wanted := featuresFor(rules, kind)
	if whole {
		wanted = resources.FeatureNames(k.Kind)
	}
	k.Reader(ctx, reading, wanted)([]*resources.Resource{resource})
	check = client.Check{Kind: k.Name, Resource: k.Describe(resource), Verdicts: []client.Verdict{}, Notes: reading.Notes}
	for _, r := range rules {
		if r.judges(k.Name) {
			verdict, _ := r.judge(k.Name, resource, reading.Now)
			check.Verdicts = append(check.Verdicts, verdict)
		} else if r.broken != nil && r.mode != client.Off {
			check.Notes = append(check.Notes, "the rule "+r.name+" cannot run: "+r.broken.Error())
		}
	}
	return check, err
}

func featuresFor(rules []rule, kind string) (names []string) {
	for _, r := range rules {
		if r.judges(kind) {
			names = append(names, r.Rule.Features...)
		}
	}
	return names
}
