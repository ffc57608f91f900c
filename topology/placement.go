package topology

// Placement is how a fleet runs a topology. A single process ignores it.
type Placement struct {
	Shards int
	// Memory is the budget of each of its tasks.
	Memory int64
	// Zone, unless empty, is that of the only workers which may run it.
	Zone string
}

// MaxShards is the most that a topology may have.
const MaxShards = 64

const leastTaskMemory, mostTaskMemory = 8 << 20, 1 << 40

func (m *mapping) placement() Placement {
	p := Placement{Shards: int(m.count("shards", MaxShards)), Memory: m.size("memory", leastTaskMemory, mostTaskMemory)}
	if zone, ok := m.text("zone"); ok && m.checkName(zone, "zone") {
		p.Zone = zone.Value
	}
	return p
}
