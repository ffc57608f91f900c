package app

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"millrace/client"
	"millrace/connectors/redis"
	"millrace/topology"
)

// AddressOf says where a connection leads, without its account or options. Connections to one place have one address.
func AddressOf(c *topology.Connection) string {
	switch c.Type {
	case topology.Kafka:
		return "kafka://" + strings.Join(sortedHosts(c.Brokers), ",")
	case topology.HBase:
		return "hbase://" + strings.Join(sortedHosts(c.ZooKeeper), ",") + unusualZNode(c)
	case topology.Iceberg:
		return lakeOf(c).Address()
	case topology.MySQL:
		return namespaceOf(c) + urlOf(c).Path
	}
	return namespaceOf(c)
}

// urlOf is empty where a variable is not set.
func urlOf(c *topology.Connection) *url.URL {
	if parsed, err := url.Parse(string(c.URL)); err == nil {
		return parsed
	}
	return &url.URL{}
}

func sortedHosts(hosts []string) []string {
	sorted := make([]string, len(hosts))
	for i, host := range hosts {
		sorted[i] = strings.ToLower(host)
	}
	slices.Sort(sorted)
	return slices.Compact(sorted)
}

func firstHost(hosts []string) string { return cmp.Or(sortedHosts(hosts)...) }

func unusualZNode(c *topology.Connection) string {
	if c.ZNode == "/hbase" {
		return ""
	}
	return c.ZNode
}

var usualPorts = map[string]string{"mysql": "3306", "redis": "6379", "rediss": "6379", "http": "80", "https": "443"}

// namespaceOf names a server as OpenLineage does: by a scheme, and one host with its port.
func namespaceOf(c *topology.Connection) string {
	u := urlOf(c)
	server := c.Type + "://" + net.JoinHostPort(strings.ToLower(cmp.Or(u.Hostname(), "localhost")), cmp.Or(u.Port(), usualPorts[u.Scheme]))
	switch c.Type {
	case topology.Kafka:
		return "kafka://" + firstHost(c.Brokers)
	case topology.HBase:
		return "hbase://" + firstHost(c.ZooKeeper) + unusualZNode(c)
	case topology.Iceberg:
		return lakeLocation(c, "").Namespace
	case topology.Elasticsearch:
		return server + strings.TrimRight(u.Path, "/")
	case topology.Redis:
		database := strings.Trim(u.Path, "/")
		if u.Scheme == "unix" {
			return "redis://" + path.Clean(u.Path) + "/" + cmp.Or(u.Query().Get("db"), "0")
		}
		return redisServer(u) + "/" + cmp.Or(u.Query().Get("db"), database, "0")
	}
	return server
}

// redisServer names a cluster by the first of its seeds, and a primary by its first sentinel and its name.
func redisServer(u *url.URL) string {
	port, master := usualPorts[u.Scheme], u.Query().Get("master_name")
	if master != "" {
		port, master = redis.SentinelPort, "/"+url.PathEscape(master)
	}
	seed := net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), port))
	return "redis://" + firstHost(append(u.Query()["addr"], seed)) + master
}

// locate returns a shape without columns for the dataset that a connection's server calls stored.
// Flows and discovery both go through it, so they agree.
func locate(c *topology.Connection, stored string) client.Shape {
	shape := client.Shape{Location: client.Location{Namespace: namespaceOf(c), Name: stored}, Connection: c.Name.Value, Table: stored, Type: c.Type}
	switch c.Type {
	case topology.MySQL:
		shape.Location.Name = strings.TrimPrefix(urlOf(c).Path, "/") + "." + stored
	case topology.Iceberg:
		shape.Location = lakeLocation(c, stored)
	case topology.Kafka, topology.Redis, topology.HBase:
		shape.Table = tableName(c, stored)
	}
	return shape
}

// storedName is the server's name for a declared table: a topic, a family of keys, or HBase's.
func storedName(table topology.Table) string {
	switch {
	case table.Wide != nil:
		return table.Wide.Stored
	case table.Topic != "":
		return table.Topic
	}
	return familyOf(table.Key.Value)
}

func familyOf(key string) string {
	template, err := redis.ParseTemplate(key)
	if err != nil {
		// The mistake is reported where the key is opened.
		return key
	}
	return template.Family()
}

const maxTableName = 63

var (
	unfitForName = regexp.MustCompile(`^-|[^\w-]`)
	familyWord   = regexp.MustCompile(`[^\W_](?:[\w-]*[^\W_])?`)
)

// tableName is the name that a connection declares for a dataset, or else one that it could.
func tableName(c *topology.Connection, stored string) string {
	if at := slices.IndexFunc(c.Tables, func(t topology.Table) bool { return storedName(t) == stored }); at >= 0 {
		return c.Tables[at].Name.Value
	}
	name := unfitForName.ReplaceAllString(stored, "_")
	if c.Type == topology.Redis {
		name = strings.Join(familyWord.FindAllString(stored, -1), "_")
	}
	taken := slices.ContainsFunc(c.Tables, func(t topology.Table) bool { return strings.EqualFold(t.Name.Value, name) })
	if taken || name == "" || len(name) > maxTableName {
		suffix := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(stored)))
		name = name[:min(len(name), maxTableName-len(suffix))] + suffix
	}
	return name
}
