// Package examples holds the example topologies, so that the binary has them outside a checkout.
package examples

import _ "embed"

// The files of ad-inventory.
var (
	//go:embed ad-inventory/topology.yaml
	AdInventoryTopology string
	//go:embed ad-inventory/schema.sql
	AdInventorySchema string
	//go:embed ad-inventory/seed.sql
	AdInventorySeed string
	//go:embed ad-inventory/traffic.sql
	AdInventoryTraffic string
)

// AdFleetTopology shards views of ad-inventory's tables.
//
//go:embed ad-fleet/topology.yaml
var AdFleetTopology string

// TrafficTopology has a live report.
//
//go:embed traffic/topology.yaml
var TrafficTopology string
