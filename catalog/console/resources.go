package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/client"
)

func (v *visit) kinds() error {
	kinds, err := v.catalog.Kinds(v.ctx)
	if err != nil {
		return err
	}
	return v.governed("resources", "Resources", facts{"Kinds": kinds})
}

func (v *visit) kind() error {
	kind, err := v.catalog.Kind(v.ctx, v.r.PathValue("kind"))
	if err != nil {
		return err
	}
	page, err := v.catalog.Resources(v.ctx, kind.Name, v.paging())
	if err != nil {
		return err
	}
	var columns []string
	for _, f := range kind.Features {
		short := f.Type != client.ListFeature && f.Type != client.RecordsFeature
		if short && !slices.Contains([]string{"kind", "name", "team", "owner_is", "draft", "capture", "description"}, f.Name) && len(columns) < 4 {
			columns = append(columns, f.Name)
		}
	}
	return v.show("resource-kind", capital(kind.Name), facts{"Kind": kind, "Resources": page.Items, "Columns": columns, "Pager": v.pager(page.Next)})
}

func (v *visit) resource() error {
	live := v.field("live") != ""
	check, err := v.catalog.Check(v.ctx, v.r.PathValue("kind"), v.name(), live)
	kind, failure := v.catalog.Kind(v.ctx, v.r.PathValue("kind"))
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	order := []string{client.Found, client.Failed, client.Unknown, client.Passed}
	slices.SortStableFunc(check.Verdicts, func(a, b client.Verdict) int { return slices.Index(order, a.Result) - slices.Index(order, b.Result) })
	return v.show("resource", check.Name, facts{"Check": check, "Kind": kind, "Live": live})
}

func (v *visit) clearances() error {
	page, err := v.catalog.Clearances(v.ctx, v.paging())
	if err != nil {
		return err
	}
	return v.governed("clearances", "Clearances", facts{"Clearances": page.Items, "Pager": v.pager(page.Next)})
}

func (v *visit) clear() error {
	if name := v.field("revoke"); name != "" {
		if err := v.catalog.RevokeClearance(v.ctx, name); err != nil {
			return err
		}
		return v.done(v.back(), "%s is no longer cleared.", name)
	}
	c, err := v.catalog.Clear(v.ctx, client.Clearance{Dataset: v.field("dataset"), Reason: v.field("reason")})
	if err != nil {
		return err
	}
	return v.done(v.back(), "%s may hold personal data.", c.Dataset)
}

// featureText spells the value of a feature or a parameter.
func featureText(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case json.Number:
		if n, err := v.Float64(); err == nil && strings.Contains(string(v), ".") && len(v) > 12 {
			return fmt.Sprintf("%.3f", n)
		}
	case []any:
		var items []string
		separator := ", "
		for _, item := range v {
			if _, isRecord := item.(map[string]any); isRecord {
				separator = "\n"
			}
			items = append(items, featureText(item))
		}
		return strings.Join(items, separator)
	case map[string]any:
		var pairs []string
		for _, key := range slices.Sorted(maps.Keys(v)) {
			pairs = append(pairs, key+": "+cmp.Or(featureText(v[key]), "none"))
		}
		return strings.Join(pairs, " · ")
	}
	return fmt.Sprint(value)
}
