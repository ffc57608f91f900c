package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors"
	"millrace/connectors/mysql/wire"
	"millrace/internal/status"
)

const resync = "run `millrace resync`, which takes a new snapshot and writes only the differences (`on_lost_position: snapshot` does that unasked)"

// lost ends a Read whose position the server's log does not continue. precaution, which may be empty,
// is what keeps that from happening again.
func lost(cause, precaution string) error {
	if precaution != "" {
		precaution += ", then "
	}
	return connectors.OfKind(status.PositionLost, lostError{errors.New(cause + "; " + precaution + resync), cause})
}

type lostError struct {
	error
	cause string
}

// finalError carries an error that is to be returned as it is, such as a caller's own.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFinal(err error) bool { return errors.As(err, new(finalError)) }

// Numbers that go-mysql has no name for.
const (
	errSecureTransportRequired = 3159
	errAccountLocked           = 3118
	errInteractionTimeout      = 4031
	errMariaConnectionKilled   = 1927
	errMariaSameID             = 4052
	errMariaAccountLocked      = 4151
)

// explain sorts what a server or its connection did into retry, setup and stop.
func (s *Source) explain(ctx context.Context, err error) error {
	if err == nil || isFinal(err) {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	setup := func(remedy string) error {
		return &connectors.SetupError{Cause: fmt.Sprintf("MySQL at %s: %v", s.config.Addr, err), Remedy: remedy}
	}
	denied := func(remedy string) error { return connectors.OfKind(status.Credentials, setup(remedy)) }
	_, passing := errors.AsType[*wire.LinkError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case connectors.IsRetry(err):
		return err
	case untrusted:
		return setup("give the server's authority in the URL's tls_ca, and use tls=verify-ca if its certificate does not name this host")
	case errors.Is(err, wire.ErrNoTLS):
		return setup("set the server's ssl_cert and ssl_key, or put tls=preferred in the URL")
	}
	kind := status.Unreachable
	switch wire.Code(err) {
	case mysql.ER_ACCESS_DENIED_ERROR:
		return denied("correct the user and password in the URL, and give tls_cert and tls_key if the account requires a certificate")
	case mysql.ER_PLUGIN_IS_NOT_LOADED:
		// MySQL feigns a plugin, drawn at random, for a user that it does not know.
		return denied("correct the user and password in the URL; if they are right, run ALTER USER ... IDENTIFIED WITH caching_sha2_password")
	case mysql.ER_HOST_NOT_PRIVILEGED, mysql.ER_MUST_CHANGE_PASSWORD, mysql.ER_MUST_CHANGE_PASSWORD_LOGIN, errAccountLocked, errMariaAccountLocked:
		return denied("create, unlock or renew the account with CREATE USER or ALTER USER")
	case errSecureTransportRequired:
		return setup("put tls=required in the URL")
	case mysql.ER_CON_COUNT_ERROR, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED,
		mysql.ER_QUERY_INTERRUPTED, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_TABLE_DEF_CHANGED,
		mysql.ER_OUT_OF_RESOURCES, mysql.ER_CANT_CREATE_THREAD, mysql.ER_MAX_PREPARED_STMT_COUNT_REACHED:
		passing, kind = true, status.Refusing
	case mysql.ER_NET_READ_ERROR, mysql.ER_NET_READ_INTERRUPTED, mysql.ER_NET_ERROR_ON_WRITE, mysql.ER_NET_WRITE_INTERRUPTED,
		mysql.ER_SERVER_SHUTDOWN, errInteractionTimeout, errMariaConnectionKilled:
		passing = true
	}
	if passing {
		return connectors.Retry(connectors.OfKind(kind, fmt.Errorf("MySQL at %s: %w", s.config.Addr, err)))
	}
	return err
}

// released undoes finalError, at the edge of the package.
func released(err error) error {
	if final, ok := errors.AsType[finalError](err); ok {
		return final.error
	}
	return err
}

func (c *session) missingGrant(privilege, on string) error {
	return connectors.OfKind(status.Credentials, &connectors.SetupError{
		Cause:  fmt.Sprintf("the MySQL account lacks %s on %s", privilege, on),
		Remedy: fmt.Sprintf("run GRANT %s ON %s TO %s", privilege, on, c.account),
	})
}
