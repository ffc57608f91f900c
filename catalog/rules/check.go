package rules

import (
	"context"

	"millrace/catalog/access"
	"millrace/catalog/resources"
	"millrace/client"
)

// Check runs the rules on one resource, and stores nothing.
func (s *Service) Check(ctx context.Context, actor access.Actor, kind, name string, live bool) (check client.Check, _ error) {
	reading, err := s.Resources.Begin(ctx, actor)
	if err != nil {
		return check, err
	}
	reading.Single, reading.Live = true, live
	k, err := s.Resources.Kind(reading.Session, kind)
	if err != nil {
		return check, err
	}
	resource, err := k.Find(ctx, reading, name)
	if err != nil {
		return check, err
	}
	return s.check(ctx, reading, k, resource)
}

func (s *Service) check(ctx context.Context, reading *resources.Reading, k *resources.Kind, resource *resources.Resource) (client.Check, error) {
	rules, _, err := s.load(reading.Session)
	k.Reader(ctx, reading, resources.FeatureNames(k.Kind))([]*resources.Resource{resource})
	check := client.Check{Kind: k.Name, Resource: k.Describe(resource), Verdicts: []client.Verdict{}, Notes: reading.Notes}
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
