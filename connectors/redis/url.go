package redis

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
	"millrace/internal/tlsfiles"
)

// mode is a kind of server, spelled as HELLO spells it.
type mode string

const (
	standalone mode = "standalone"
	sentinel   mode = "sentinel"
	cluster    mode = "cluster"
)

// SentinelPort is the one that a URL with a master_name means if it names none.
const SentinelPort = "26379"

// target is what a connection's URL says.
type target struct {
	mode mode
	// seeds are the one server, the sentinels, or some of a cluster's nodes.
	seeds                                  []string
	master, sentinelUser, sentinelPassword string
	tlsFiles                               tlsfiles.Files
	tlsServerName                          string

	// plain is the URL without the options above, and options what go-redis makes of it.
	plain   url.URL
	options *goredis.Options
}

func parseURL(address string) (*target, error) {
	// A password's bare / ? or # moves its pieces to parts of the URL that errors quote.
	parsed, err := url.Parse(address)
	if err != nil || parsed.Opaque != "" || parsed.Fragment != "" || strings.Contains(parsed.Path+parsed.RawQuery, "@") {
		return nil, &connectors.SetupError{Cause: "the Redis URL cannot be read", Remedy: urlRemedy}
	}
	t := &target{mode: standalone, plain: *parsed}
	if err := t.takeOptions(); err != nil {
		return nil, err
	}
	if t.options, err = goredis.ParseURL(t.plain.String()); err != nil {
		return nil, t.refusal(err)
	}
	t.seeds = slices.Insert(t.seeds, 0, t.options.Addr)
	if err := t.validate(); err != nil {
		return nil, err
	}
	return t, nil
}

const urlRemedy = "write it as redis://user:password@host:6379/0, or rediss:// for TLS, with special characters in a password percent-encoded"

func wrongURL(cause, remedy string) error {
	return &connectors.SetupError{Cause: "the Redis URL is wrong: " + cause, Remedy: remedy}
}

// refusal words an error of go-redis's parsers, which quote options.
func (t *target) refusal(err error) error {
	if t.sentinelPassword != "" {
		// What follows a bare & in that password looks like an option.
		err = errors.New("it has a database, an option or a value that is not known")
	}
	return wrongURL(strings.TrimPrefix(err.Error(), "redis: "), urlRemedy)
}

// takeOptions moves the options that go-redis does not know out of plain.
func (t *target) takeOptions() error {
	query, err := url.ParseQuery(t.plain.RawQuery)
	if err != nil {
		return wrongURL("its options cannot be read", "percent-encode each % ; and & in their values")
	}
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	t.seeds = query["addr"]
	query.Del("addr")
	t.master, t.sentinelUser, t.sentinelPassword = take("master_name"), take("sentinel_username"), take("sentinel_password")
	t.tlsFiles = tlsfiles.Files{CAFile: take("tls_ca"), CertFile: take("tls_cert"), KeyFile: take("tls_key")}
	t.tlsServerName = take("tls_server_name")
	clustered, err := strconv.ParseBool(cmp.Or(take("cluster"), "false"))
	t.plain.RawQuery = query.Encode()
	switch {
	case err != nil:
		return wrongURL("cluster is neither true nor false", "write cluster=true")
	case clustered && t.master != "":
		return wrongURL("it has both cluster and master_name", "keep cluster=true for a cluster, or master_name for Sentinel")
	case clustered:
		t.mode = cluster
	case t.master != "":
		t.mode = sentinel
		if t.plain.Port() == "" {
			t.plain.Host = net.JoinHostPort(t.plain.Hostname(), SentinelPort)
		}
	}
	return nil
}

func (t *target) validate() error {
	lacksPort := func(seed string) bool {
		host, port, _ := net.SplitHostPort(seed)
		_, err := strconv.ParseUint(port, 10, 16)
		return host == "" || err != nil
	}
	switch {
	case t.mode != standalone && t.options.Network == "unix":
		return wrongURL("a cluster or Sentinel cannot be reached by a socket's path", "write it as redis://host:port")
	case t.mode == standalone && len(t.seeds) > 1:
		return wrongURL("it has several addresses", "add cluster=true if they are a cluster's nodes, or master_name=NAME if they are sentinels")
	case slices.ContainsFunc(t.seeds[1:], lacksPort):
		return wrongURL("an addr is not a host and a port", "give each further server an option of its own, as in addr=b:6379&addr=c:6379")
	case t.mode != sentinel && t.sentinelUser+t.sentinelPassword != "":
		return wrongURL("it has an account for Sentinel, and no master_name", "add master_name=NAME, or remove sentinel_username and sentinel_password")
	case t.mode == cluster && t.options.DB != 0:
		return wrongURL("a cluster has only database 0", "take the database's number out")
	case t.options.TLSConfig == nil && (t.tlsFiles != tlsfiles.Files{} || t.tlsServerName != ""):
		return wrongURL("it has tls options, but would connect in the clear", "start it with rediss://")
	case (t.tlsFiles.CertFile == "") != (t.tlsFiles.KeyFile == ""):
		return wrongURL("it has only one of tls_cert and tls_key", "give both")
	}
	return nil
}

// rewritten spells, without its passwords, the URL that would suit a first seed of another mode.
func (t *target) rewritten(to mode, master string) string {
	u, query := t.plain, t.plain.Query()
	if _, has := u.User.Password(); has {
		u.User = url.UserPassword(u.User.Username(), "PASSWORD")
	}
	switch to {
	case cluster:
		u.Path = ""
		query.Del("db")
		query.Set("cluster", "true")
	case sentinel:
		query.Set("master_name", master)
	}
	if to != standalone {
		query["addr"] = t.seeds[1:]
	}
	for name, value := range map[string]string{
		"tls_ca": t.tlsFiles.CAFile, "tls_cert": t.tlsFiles.CertFile, "tls_key": t.tlsFiles.KeyFile, "tls_server_name": t.tlsServerName,
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	u.RawQuery = strings.NewReplacer("%2F", "/", "%3A", ":").Replace(query.Encode())
	return u.String()
}

// identity leaves out seeds where they can be changed without changing the place.
func (t *target) identity() string {
	if t.mode == standalone {
		return t.options.Addr
	}
	return string(t.mode) + " " + t.master
}

// sharesKeysWith reports whether two URLs are seen to lead to one database.
func (t *target) sharesKeysWith(other *target) bool {
	return t.master == other.master && t.options.DB == other.options.DB &&
		slices.ContainsFunc(t.seeds, func(seed string) bool { return slices.Contains(other.seeds, seed) })
}

// server names it for people.
func (t *target) server() string {
	switch t.mode {
	case cluster:
		return "the Redis cluster at " + t.seeds[0]
	case sentinel:
		return "the Redis primary " + t.master + " of the Sentinel at " + t.seeds[0]
	}
	return "Redis at " + t.seeds[0]
}
