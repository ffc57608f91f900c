package redis

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"millrace/connectors"
)

// Defaults for the URL's dial_timeout, read_timeout and write_timeout, with room for the largest atomic call.
const (
	dialTimeout  = 5 * time.Second
	readTimeout  = 15 * time.Second
	writeTimeout = time.Minute
)

const (
	// routingCommands are what go-redis runs to find a key's node. A cluster has no use for SELECT.
	routingCommands = "+cluster|shards +cluster|slots +asking"
	// routingAge is how old a cluster's map may get. go-redis does not reload it when a node only falls silent.
	routingAge = 2 * time.Second
)

// go-redis has one logger for the whole process, and all that it logs also reaches us as errors.
var silenceLogger = sync.OnceFunc(logging.Disable)

// deployment is a client of one server, of the primary that some sentinels name, or of a cluster.
type deployment struct {
	*target
	client goredis.UniversalClient
	// grantRemedy gives the URL's user every right that is needed.
	grantRemedy string
	// dials counts the connections made. No server restarts without it growing.
	dials  atomic.Int64
	closed atomic.Bool
}

// connect makes no connection yet. The user needs commands, on the keys that globs match.
func (t *target) connect(commands string, globs ...string) (_ *deployment, err error) {
	silenceLogger()
	d, o := &deployment{target: t}, t.options
	// The pipeline retries, after claiming again, and shows it in status.
	o.MaxRetries, o.DialerRetries = -1, 1
	o.ContextTimeoutEnabled = true
	// CLIENT SETINFO would need a right of its own, or fill the ACL log.
	o.DisableIdentity = true
	o.DialTimeout = cmp.Or(max(o.DialTimeout, 0), dialTimeout)
	o.ReadTimeout = cmp.Or(max(o.ReadTimeout, 0), readTimeout)
	o.WriteTimeout = cmp.Or(max(o.WriteTimeout, 0), writeTimeout)
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	o.Dialer = d.dial

	d.grantRemedy = fmt.Sprintf("run ACL SETUSER %q", cmp.Or(o.Username, "default"))
	for _, glob := range globs {
		// An ACL pattern cannot hold a space.
		d.grantRemedy += fmt.Sprintf(" %q", "~"+strings.ReplaceAll(glob, " ", "?"))
	}
	switch t.mode {
	case cluster:
		d.grantRemedy += " " + strings.Replace(commands, " +select", "", 1) + " " + routingCommands + " on every node"
		d.client, err = d.clusterClient()
	case sentinel:
		d.grantRemedy += " " + commands + " on the primary and its replicas"
		d.client, err = d.failoverClient()
	default:
		d.grantRemedy += " " + commands
		d.client = goredis.NewClient(new(*o))
	}
	if err != nil {
		return nil, t.refusal(err)
	}
	return d, nil
}

func openDeployment(address, commands string, globs ...string) (*deployment, error) {
	t, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	return t.connect(commands, globs...)
}

// clusterClient sends a command again after a redirect, and also after a lost reply. So whatever
// is run on a cluster must bear being repeated.
func (d *deployment) clusterClient() (*goredis.ClusterClient, error) {
	o, err := goredis.ParseClusterURL(d.plain.String())
	if err != nil {
		return nil, err
	}
	base := d.options
	o.Addrs, o.Dialer, o.ClusterStateReloadInterval = slices.Clone(d.seeds), base.Dialer, routingAge
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = base.MaxRetries, base.DialerRetries, base.ContextTimeoutEnabled
	o.DialTimeout, o.ReadTimeout, o.WriteTimeout = base.DialTimeout, base.ReadTimeout, base.WriteTimeout
	o.MaintNotificationsConfig, o.DisableIdentity = base.MaintNotificationsConfig, base.DisableIdentity
	return goredis.NewClusterClient(o), nil
}

// dial reads the TLS files afresh, so that renewed ones are picked up.
func (d *deployment) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	options := goredis.Options{DialTimeout: d.options.DialTimeout}
	if asked := d.options.TLSConfig; asked != nil {
		config, err := d.tlsFiles.Load(x509.NewCertPool())
		if err != nil {
			return nil, worded{&connectors.SetupError{Cause: "TLS for Redis: " + err.Error(), Remedy: "correct the URL's tls_ca, tls_cert and tls_key"}}
		}
		// With no name given, each server is held to the one that it was dialled by.
		config.ServerName, config.InsecureSkipVerify = d.tlsServerName, asked.InsecureSkipVerify
		options.TLSConfig = config
	}
	conn, err := goredis.NewDialer(&options)(ctx, network, addr)
	if err == nil {
		d.dials.Add(1)
	}
	return conn, err
}

// Close ends the connections.
func (d *deployment) Close() error {
	d.closed.Store(true)
	return d.client.Close()
}

// primaries returns a client of each server that has a share of the keys.
func (d *deployment) primaries(ctx context.Context) (primaries []*goredis.Client, _ error) {
	nodes, clustered := d.client.(*goredis.ClusterClient)
	if !clustered {
		return []*goredis.Client{d.client.(*goredis.Client)}, nil
	}
	var mu sync.Mutex
	err := nodes.ForEachMaster(ctx, func(_ context.Context, primary *goredis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		primaries = append(primaries, primary)
		return nil
	})
	if err == nil && len(primaries) == 0 {
		return nil, connectors.Retry(fmt.Errorf("no node of %s has any slots; form it with redis-cli --cluster create", d.server()))
	}
	return primaries, d.classify(err)
}

// onPrimaries stops at the first error of visit, which it returns as it is.
func (d *deployment) onPrimaries(ctx context.Context, visit func(*goredis.Client) error) error {
	primaries, err := d.primaries(ctx)
	for i := 0; err == nil && i < len(primaries); i++ {
		err = visit(primaries[i])
	}
	return err
}

// exec runs a pipeline. A key that is missing or of the wrong type is no error of its own.
func (d *deployment) exec(ctx context.Context, pipe goredis.Pipeliner) error {
	failed := func(err error) bool { return err != nil && !errors.Is(err, goredis.Nil) && !isWrongType(err) }
	replies, err := pipe.Exec(ctx)
	for i := 0; !failed(err) && i < len(replies); i++ {
		err = replies[i].Err()
	}
	if failed(err) {
		return d.classify(err)
	}
	return nil
}
