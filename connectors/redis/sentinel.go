package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

// sentinelRights is all that go-redis does on a sentinel.
const sentinelRights = "&+switch-master &+replica-reconf-done +sentinel|get-master-addr-by-name +sentinel|sentinels +subscribe +ping"

// failoverClient asks a sentinel for the primary before each connection. It drops its connections
// when a sentinel announces a new primary, and one that is answered READONLY.
func (d *deployment) failoverClient() (*goredis.Client, error) {
	o, err := goredis.ParseFailoverURL(d.plain.String())
	if err != nil {
		return nil, err
	}
	base := d.options
	o.MasterName, o.SentinelAddrs, o.Dialer = d.master, slices.Clone(d.seeds), base.Dialer
	o.Username, o.Password, o.SentinelUsername, o.SentinelPassword = base.Username, base.Password, d.sentinelUser, d.sentinelPassword
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = base.MaxRetries, base.DialerRetries, base.ContextTimeoutEnabled
	// The sentinels and the primary start with the same limits, but only the primary has long calls.
	o.DialTimeout, o.ReadTimeout, o.WriteTimeout = base.DialTimeout, base.DialTimeout, base.DialTimeout
	o.DisableIdentity = base.DisableIdentity
	client := goredis.NewFailoverClient(o)
	client.Options().ReadTimeout, client.Options().WriteTimeout = base.ReadTimeout, base.WriteTimeout
	client.AddHook(sentinelHook{d})
	return client, nil
}

// sentinelHook stands between the pool and go-redis's search for the primary.
type sentinelHook struct{ *deployment }

func (h sentinelHook) DialHook(next goredis.DialHook) goredis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		// go-redis keeps to a silent sentinel if the dial's deadline passes while it waits for it.
		// Each step has a limit of its own.
		conn, err := next(context.WithoutCancel(ctx), network, addr)
		var all interface{ Unwrap() []error }
		if errors.As(err, &all) {
			// An unknown name is a goredis.Nil, which must not pass for a missing key.
			return nil, worded{h.classifySentinels(all.Unwrap())}
		}
		return conn, err
	}
}

func (sentinelHook) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook { return next }

func (sentinelHook) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

// classifySentinels is given each sentinel's error. One with a remedy says more than an outage.
func (d *deployment) classifySentinels(failures []error) (err error) {
	for _, failure := range failures {
		if err = d.classifySentinel(failure); !connectors.IsRetry(err) {
			break
		}
	}
	return err
}

func (d *deployment) classifySentinel(err error) error {
	server := "the Sentinel at " + strings.Join(d.seeds, " or ")
	r, isReply := replyOf(err)
	cause := fmt.Sprintf("%s answered %q", server, r)
	switch {
	case !isReply:
		return d.classifyLink(server, err)
	case errors.Is(err, goredis.Nil):
		return &connectors.SetupError{
			Cause:  fmt.Sprintf("%s watches no primary named %q", server, d.master),
			Remedy: "set the URL's master_name to one that SENTINEL MASTERS lists",
		}
	case r.startsWith(passwordReplies...):
		return denied(cause, "put the sentinels' own account in the URL's sentinel_username and sentinel_password")
	case r.startsWith("NOPERM "):
		return denied(cause, fmt.Sprintf("run ACL SETUSER %q %s on every sentinel", cmp.Or(d.sentinelUser, "default"), sentinelRights))
	case r.startsWith("ERR unknown command"):
		return &connectors.SetupError{Cause: cause, Remedy: "put the sentinels' addresses in the URL, or take master_name out"}
	}
	return connectors.Retry(errors.New(cause))
}
