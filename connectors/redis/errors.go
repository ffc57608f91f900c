package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
	"millrace/internal/status"
)

// worded carries an error that is already classified through go-redis, which cannot see into it.
type worded struct{ error }

// reply is a server's refusal, fit to be shown.
type reply string

func replyOf(err error) (_ reply, isReply bool) {
	refusal, isReply := errors.AsType[goredis.Error](err)
	if !isReply {
		return "", false
	}
	// The reply to an unknown command repeats its arguments, which may be a password.
	text, _, _ := strings.Cut(refusal.Error(), ", with args")
	text, _, _ = strings.Cut(text, " script: ")
	return reply(text), true
}

func (r reply) startsWith(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(string(r), prefix) })
}

var (
	// passingReplies start the refusals that need no change on our side.
	passingReplies = []string{
		"LOADING ", "BUSY ", "READONLY ", "OOM ", "MASTERDOWN ", "NOREPLICAS ", "MISCONF ", "UNBLOCKED ", "ERR max number of clients",
	}
	passwordReplies = []string{"NOAUTH ", "WRONGPASS ", "ERR AUTH ", "DENIED "}
	// movingReplies say that a slot is on its way to another node, or has got there.
	movingReplies = []string{"TRYAGAIN ", "ASK ", "MOVED "}
	// Only a cluster's node gives these. The second is a script's way to say the others.
	clusterReplies = append([]string{"CLUSTERDOWN ", "ERR Script attempted to "}, movingReplies...)
)

func isWrongType(err error) bool { return goredis.HasErrorPrefix(err, "WRONGTYPE") }

func denied(cause, remedy string) error {
	return connectors.OfKind(status.Credentials, &connectors.SetupError{Cause: cause, Remedy: remedy})
}

// classify turns an error of go-redis into one that says whether to retry, or what to change.
func (d *deployment) classify(err error) error {
	if err == nil {
		return nil
	}
	r, isReply := replyOf(err)
	if !isReply {
		return d.classifyLink(d.server(), err)
	}
	cause := fmt.Sprintf("%s answered %q", d.server(), r)
	switch {
	case r.startsWith(passingReplies...), d.mode == cluster && r.startsWith(clusterReplies...):
		return connectors.Retry(connectors.OfKind(status.Refusing, errors.New(cause)))
	case r.startsWith(passwordReplies...):
		return denied(cause, "put the server's user and password in the URL, as in redis://user:${REDIS_PASSWORD}@host:6379/0")
	case r.startsWith("NOPERM ", "ERR ACL failure", "ERR The user executing the script"):
		return denied(cause, d.grantRemedy)
	case r.startsWith(clusterReplies...), r.startsWith("ERR SELECT is not allowed in cluster mode"),
		d.mode != cluster && r.startsWith("CROSSSLOT ", "ERR Command 'del' in script", "ERR Command 'mset' in script"):
		return d.wrongMode(cluster, "")
	case r.startsWith("ERR This instance has cluster support disabled"):
		return d.wrongMode(standalone, "")
	case r.startsWith("ERR DB index is out of range"):
		return &connectors.SetupError{Cause: cause, Remedy: "end the URL with the number of a database that exists, such as /0"}
	case r.startsWith("ERR unknown command"):
		return &connectors.SetupError{
			Cause:  cause,
			Remedy: "connect to a Redis server of version 7 or later that allows Lua scripts, or add master_name=NAME to the URL if this is a Sentinel",
		}
	}
	return errors.New(cause)
}

// classifyLink is classify for an error that is no reply.
func (d *deployment) classifyLink(server string, err error) error {
	if known, ok := errors.AsType[worded](err); ok {
		return known.error
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return &connectors.SetupError{
			Cause:  fmt.Sprintf("the certificate of %s is refused: %v", server, err),
			Remedy: "name its authority's file in the URL's tls_ca, and connect by a name that it holds or give one as tls_server_name",
		}
	}
	// crypto/tls has no other mark for an alert from the peer.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" && strings.Contains(alert.Error(), "certificate") {
		return denied(fmt.Sprintf("%s refuses this client: %v", server, alert.Err), "name a certificate that it trusts, and its key, in the URL's tls_cert and tls_key")
	}
	err = fmt.Errorf("no answer from %s: %w", server, err)
	// A cluster's client also closes those of nodes that have left.
	if errors.Is(err, context.Canceled) || errors.Is(err, goredis.ErrClosed) && d.closed.Load() {
		return err
	}
	return connectors.Retry(connectors.OfKind(status.Unreachable, err))
}

// wrongMode says that the first seed is not the kind of server that the URL takes it for.
func (d *deployment) wrongMode(found mode, master string) error {
	kind := map[mode]string{standalone: "a single server", sentinel: "a Sentinel", cluster: "a node of a cluster"}[found]
	remedy := "write the URL as " + d.rewritten(found, master)
	if found == sentinel {
		remedy += " (its user and password are the primary's; add sentinel_password if the Sentinel has one)"
	}
	return &connectors.SetupError{Cause: fmt.Sprintf("Redis at %s is %s", d.seeds[0], kind), Remedy: remedy}
}
