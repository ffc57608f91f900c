package testenv

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"millrace/internal/servers"
)

// The account that a RedisGroup's URL names. It has no rights until Grant.
const (
	RedisUser     = "app"
	RedisPassword = "cache-secret"
	// SentinelPassword has characters that a URL must escape.
	SentinelPassword = "sentinel+secret&more"
)

// RedisGroup is a cluster, or a primary and its replica with a sentinel. Its URL leads to their TLS
// ports, which ask for a certificate. Each node also has a plain port, for the test.
type RedisGroup struct {
	Primaries []*RedisNode
	// Replica follows the first of the Primaries.
	Replica  *RedisNode
	Sentinel *RedisNode

	certificates servers.Certificates
}

// RedisNode is a server of a RedisGroup.
type RedisNode struct {
	*Redis
	Admin            *redis.Client
	tlsPort, busPort string
}

func newRedisGroup(t testing.TB) *RedisGroup {
	certificates, err := servers.WriteCertificates(t.TempDir())
	must(t, err)
	return &RedisGroup{certificates: certificates}
}

func (g *RedisGroup) start(t testing.TB, sentinelConfig string, flags ...string) *RedisNode {
	t.Helper()
	node, c := &RedisNode{tlsPort: freePort(t)}, g.certificates
	server, err := servers.StartRedis(context.Background(), servers.RedisOptions{Dir: t.TempDir(), Sentinel: sentinelConfig, Flags: append([]string{
		"--tls-port", node.tlsPort, "--tls-cert-file", c.ServerFile, "--tls-key-file", c.ServerFile, "--tls-ca-cert-file", c.CAFile,
		"--tls-replication", "yes", "--repl-diskless-sync-delay", "0",
	}, flags...)})
	must(t, err)
	t.Cleanup(func() { server.Kill() })
	node.Redis = &Redis{Addr: server.Addr, server: server}
	node.Admin = node.Client(t)
	return node
}

// Do runs a command as an administrator.
func (n *RedisNode) Do(t testing.TB, command ...any) any {
	t.Helper()
	reply, err := n.Admin.Do(t.Context(), command...).Result()
	must(t, err)
	return reply
}

// ID is a node's name in its cluster.
func (n *RedisNode) ID(t testing.TB) string { return n.Do(t, "cluster", "myid").(string) }

func (n *RedisNode) says(t testing.TB, text string, command ...any) bool {
	return strings.Contains(fmt.Sprint(n.Admin.Do(t.Context(), command...).Val()), text)
}

// StartRedisCluster starts three primaries and one replica, until the test ends. Any flags go to all.
func StartRedisCluster(t testing.TB, flags ...string) *RedisGroup {
	t.Helper()
	const primaries, slots = 3, 16384
	g := newRedisGroup(t)
	for i := range primaries + 1 {
		bus := freePort(t)
		node := g.start(t, "", append([]string{"--cluster-enabled", "yes", "--cluster-port", bus, "--tls-cluster", "yes"}, flags...)...)
		node.busPort = bus
		node.Do(t, "cluster", "set-config-epoch", i+1)
		for _, earlier := range g.Primaries {
			node.Do(t, "cluster", "meet", "127.0.0.1", earlier.tlsPort, earlier.busPort)
		}
		if g.Replica = node; i < primaries {
			node.Do(t, "cluster", "addslotsrange", slots-(i+1)*slots/primaries, slots-i*slots/primaries-1)
			g.Primaries = append(g.Primaries, node)
		}
	}
	first := g.Primaries[0].ID(t)
	Eventually(t, "the replica to know its primary", func() bool { return g.Replica.Admin.ClusterReplicate(t.Context(), first).Err() == nil })
	for _, node := range g.Nodes() {
		Eventually(t, "the cluster to form", func() bool {
			return node.says(t, "cluster_state:ok", "cluster", "info") && node.says(t, "slave "+first, "cluster", "nodes")
		})
	}
	g.awaitReplica(t)
	return g
}

// StartRedisSentinel starts a primary named main, a replica and a sentinel, until the test ends. Any
// flags go to the first two.
func StartRedisSentinel(t testing.TB, flags ...string) *RedisGroup {
	t.Helper()
	g := newRedisGroup(t)
	primary := g.start(t, "", flags...)
	g.Primaries, g.Replica = []*RedisNode{primary}, g.start(t, "", append([]string{"--replicaof", "127.0.0.1", primary.tlsPort}, flags...)...)
	g.awaitReplica(t)
	g.Sentinel = g.start(t, fmt.Sprintf("sentinel monitor main 127.0.0.1 %s 1\n", primary.tlsPort))
	Eventually(t, "the sentinel to know the replica", func() bool { return g.Sentinel.says(t, "master-link-status:ok", "sentinel", "replicas", "main") })
	g.GrantOnSentinel(t, "&* +@all")
	return g
}

func (g *RedisGroup) awaitReplica(t testing.TB) {
	Eventually(t, "the replica to follow", func() bool { return g.Replica.says(t, "master_link_status:up", "info", "replication") })
}

// Nodes lists those that hold data.
func (g *RedisGroup) Nodes() []*RedisNode { return append([]*RedisNode{g.Replica}, g.Primaries...) }

// Grant gives RedisUser exactly these rules, on every node. A node that restarts forgets them.
func (g *RedisGroup) Grant(t testing.TB, rules string) {
	t.Helper()
	for _, node := range g.Nodes() {
		node.grant(t, RedisPassword, rules)
	}
}

// GrantOnSentinel is Grant for the sentinel's own account.
func (g *RedisGroup) GrantOnSentinel(t testing.TB, rules string) {
	t.Helper()
	g.Sentinel.grant(t, SentinelPassword, rules)
}

func (n *RedisNode) grant(t testing.TB, password, rules string) {
	t.Helper()
	must(t, n.Admin.ACLSetUser(t.Context(), RedisUser, append([]string{"reset", "on", ">" + password}, strings.Fields(rules)...)...).Err())
}

// URL is the group's address as a topology gives it, with these texts for the passwords.
func (g *RedisGroup) URL(password, sentinelPassword string) string {
	c := g.certificates
	files := url.Values{"tls_ca": {c.CAFile}, "tls_cert": {c.ClientCertFile}, "tls_key": {c.ClientKeyFile}}.Encode()
	if g.Sentinel != nil {
		return fmt.Sprintf("rediss://%s:%s@127.0.0.1:%s/0?master_name=main&sentinel_username=%[1]s&sentinel_password=%[4]s&%[5]s", RedisUser, password, g.Sentinel.tlsPort, sentinelPassword, files)
	}
	return fmt.Sprintf("rediss://%s:%s@127.0.0.1:%s?cluster=true&addr=127.0.0.1:%s&%s", RedisUser, password, g.Primaries[0].tlsPort, g.Primaries[1].tlsPort, files)
}

// CutReplica leaves the replica with all that has been written so far, and nothing later.
func (g *RedisGroup) CutReplica(t testing.TB) {
	t.Helper()
	primary := g.Primaries[0]
	primary.Do(t, "publish", "cut", "")
	offset := primary.Admin.InfoMap(t.Context(), "replication").Item("Replication", "master_repl_offset")
	Eventually(t, "the replica to catch up", func() bool {
		reached := g.Replica.Admin.InfoMap(t.Context(), "replication").Item("Replication", "master_repl_offset")
		return len(reached) > len(offset) || len(reached) == len(offset) && reached >= offset
	})
	primary.Do(t, "acl", "setuser", "default", "-psync", "-sync")
	primary.Do(t, "client", "kill", "type", "replica")
}

// Promote has the replica change places with its primary, which stays up and answers READONLY or MOVED.
func (g *RedisGroup) Promote(t testing.TB) {
	t.Helper()
	old, next := g.Primaries[0], g.Replica
	if g.Sentinel != nil {
		g.Sentinel.Do(t, "sentinel", "failover", "main")
		Eventually(t, "the failover", func() bool { return g.Sentinel.says(t, next.tlsPort, "sentinel", "get-master-addr-by-name", "main") })
		old.Do(t, "replicaof", "127.0.0.1", next.tlsPort)
	} else {
		next.Do(t, "cluster", "failover", "takeover")
	}
	Eventually(t, "the old primary to step down", func() bool { return old.says(t, "role:slave", "info", "replication") })
	old.Do(t, "acl", "setuser", "default", "+psync", "+sync")
	g.Primaries[0], g.Replica = next, old
}
