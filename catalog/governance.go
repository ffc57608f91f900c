package catalog

import (
	"cmp"

	"millrace/catalog/api"
	"millrace/catalog/features"
	"millrace/catalog/findings"
	"millrace/catalog/quality"
	"millrace/catalog/resources"
	"millrace/catalog/rules"
	"millrace/client"
)

// addRules gives the services resources, rules and findings. Other parts may then extend the kinds.
func addRules(services *api.Services, options Options) {
	services.Resources = &resources.Service{DB: options.DB, Now: options.Now}
	services.Resources.Add(features.Datasets(services.Discovery), features.Topologies(services.Health), resources.People())
	services.Findings = &findings.Service{DB: options.DB, Now: options.Now, Alerts: services.Alerts, WebhookOf: rules.WebhookOf, Log: options.Log}
	services.Rules = &rules.Service{
		DB: options.DB, Resources: services.Resources, Findings: services.Findings, Now: options.Now, Every: cmp.Or(options.PatrolEvery, rules.DefaultEvery),
		Quality: &quality.Service{DB: options.DB, Findings: services.Findings, Now: options.Now},
	}
	services.Registry.Advisor = services.Rules
}

// BuiltInKinds describes the kinds that every catalog has, for testing rules without one.
func BuiltInKinds() []client.Kind { return New(Options{}).Resources.BuiltIn() }
