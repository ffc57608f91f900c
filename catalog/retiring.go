package catalog

import (
	"millrace/catalog/api"
	"millrace/catalog/features"
	"millrace/catalog/retire"
	"millrace/catalog/usage"
	"millrace/client"
)

// addRetiring gives the services what is known of stored data, with its features, and retirements.
func addRetiring(services *api.Services, options Options) {
	services.Usage = &usage.Service{DB: options.DB, Now: options.Now}
	services.Datasets.Now, services.Discovery.OnListed = options.Now, services.Usage.Listed
	services.Retiring = &retire.Service{
		DB: options.DB, Usage: services.Usage, Registry: services.Registry, Health: services.Health, Discovery: services.Discovery,
		Findings: services.Findings, Servers: options.Servers, Now: options.Now, Log: options.Log,
	}
	services.Resources.Extend(client.KindDataset, features.Usage(services.Usage, services.Retiring.Inspect))
}
