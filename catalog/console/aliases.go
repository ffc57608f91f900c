package console

import "millrace/client"

func (v *visit) aliases() error {
	aliases, err := v.catalog.Aliases(v.ctx, v.paging())
	if err != nil {
		return err
	}
	return v.show("aliases", "Aliases", facts{"Aliases": aliases.Items, "Pager": v.pager(aliases.Next)})
}

func (v *visit) names() error {
	return v.datasetPage("names", func(dataset client.Dataset, data facts) (err error) {
		data["Names"], err = v.catalog.Names(v.ctx, dataset.Name)
		return err
	})
}

func (v *visit) changeAlias() error {
	alias, change, outcome := v.field("alias"), client.AliasChange{State: v.field("state"), Force: v.field("force") != ""}, v.field("state")
	if change.State == "" {
		change.Target, outcome = v.name(), "another name for it"
	}
	if _, err := v.catalog.ChangeAlias(v.ctx, alias, change); err != nil {
		return err
	}
	return v.done(link("datasets", alias, "names"), "%s is now %s.", alias, outcome)
}
