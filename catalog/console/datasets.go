package console

import (
	"slices"
	"strings"

	"millrace/client"
)

const (
	nearLineage = 2
	farLineage  = 10
	jobsShown   = 50
)

func (v *visit) search() error {
	found, err := v.catalog.Search(v.ctx, v.field("q"), v.paging())
	if err != nil {
		return err
	}
	return v.show("datasets", "Datasets", facts{"Query": v.field("q"), "Datasets": found.Items, "Pager": v.pager(found.Next)})
}

// datasetPage shows one tab of a dataset, under the heading that they share.
func (v *visit) datasetPage(tab string, fill func(client.Dataset, facts) error) error {
	dataset, err := v.catalog.Dataset(v.ctx, v.name())
	if err != nil {
		return err
	}
	data := facts{"Dataset": dataset, "Tab": tab, "Mine": v.me.Answers(dataset.Owner) || dataset.Owner == "" && v.me.IsEditor()}
	// One that is gone has none.
	if data["Usage"], err = v.catalog.Usage(v.ctx, dataset.Name); err != nil && !dataset.Gone {
		return err
	}
	if err := fill(dataset, data); err != nil {
		return err
	}
	return v.show("dataset-"+tab, dataset.Name, data)
}

func (v *visit) columns() error {
	return v.datasetPage("columns", func(client.Dataset, facts) error { return nil })
}

func (v *visit) sample() error {
	return v.datasetPage("sample", func(dataset client.Dataset, data facts) error {
		sample, err := v.catalog.Sample(v.ctx, dataset.Name)
		data["Sample"], data["Failure"] = sample, said(err)
		return nil
	})
}

func (v *visit) schemas() error {
	return v.datasetPage("schemas", func(dataset client.Dataset, data facts) error {
		schemas, err := v.catalog.Schemas(v.ctx, dataset.Name, v.paging())
		data["Schemas"], data["Pager"] = schemas.Items, v.pager(schemas.Next)
		return err
	})
}

func (v *visit) readers() error {
	return v.datasetPage("readers", func(dataset client.Dataset, data facts) error {
		readers, err := v.catalog.Readers(v.ctx, dataset.Name, v.paging())
		data["Readers"], data["Pager"] = readers.Items, v.pager(readers.Next)
		return err
	})
}

func (v *visit) impact() error {
	return v.datasetPage("impact", func(dataset client.Dataset, data facts) (err error) {
		data["Column"] = v.r.Form.Get("column")
		data["Impact"], err = v.catalog.Impact(v.ctx, dataset.Name, v.r.Form.Get("column"))
		return err
	})
}

func (v *visit) lineage() error {
	return v.datasetPage("lineage", func(dataset client.Dataset, data facts) error {
		query := client.LineageQuery{Column: v.r.Form.Get("column"), Depth: nearLineage}
		far := v.field("reach") == "far"
		if far {
			query.Depth = farLineage
		}
		lineage, err := v.catalog.Lineage(v.ctx, dataset.Name, query)
		data["Column"], data["Reach"], data["Graph"] = query.Column, v.field("reach"), lineageGraph(dataset, lineage)
		data["Edges"], data["Truncated"] = lineage.Edges[:min(len(lineage.Edges), jobsShown)], lineage.Truncated || len(lineage.Edges) > jobsShown
		data["Reaches"] = []choice{
			{count(nearLineage) + " steps", v.here("reach", ""), !far}, {count(farLineage) + " steps", v.here("reach", "far"), far},
		}
		return err
	})
}

func (v *visit) annotate() error {
	description := strings.TrimSpace(v.text("description"))
	tags := strings.Fields(strings.ReplaceAll(v.field("tags"), ",", " "))
	if v.field("personal") != "" && !slices.Contains(tags, client.Personal) {
		tags = append(tags, client.Personal)
	}
	annotation := client.Annotation{Column: v.r.Form.Get("column"), Description: &description, Tags: &tags}
	if v.r.Form.Has("owner") {
		annotation.Owner = new(v.field("owner"))
	}
	if _, err := v.catalog.Annotate(v.ctx, v.name(), annotation); err != nil {
		return err
	}
	return v.done(link("datasets", v.name()), "Saved.")
}

// otherTags is what the field of tags starts with. The personal tag has a box of its own.
func otherTags(tags []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return tag == client.Personal }), ", ")
}
