package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/connectors"
)

// Config says how to reach one server. Apart from Addr and User, zero values are defaults.
type Config struct {
	Addr, User, Password, Database string
	// ServerID must differ from that of every other replica of the server. 0 picks a random one.
	ServerID uint32
	TLS      TLS
	// Timeout is how long the server may stay silent before its connection counts as dead.
	Timeout time.Duration
	// SnapshotWorkers key ranges are read at once, each of at most SnapshotRangeRows rows.
	SnapshotWorkers, SnapshotRangeRows int
	// SnapshotRowsPerSecond caps a copy, and SnapshotFrom is a replica to make it from.
	SnapshotRowsPerSecond int
	SnapshotFrom          *Config
	// SnapshotIfLost has all tables copied again when the log no longer continues the position.
	SnapshotIfLost bool
	// Databases has a glob for each in which a new table may be wanted.
	Databases []string
	// Commons is nil outside a fleet.
	Commons *Commons
}

// TLS has the mysql client's modes. The files are PEM.
type TLS struct {
	Mode                      string
	CAFile, CertFile, KeyFile string
}

// The values of TLS.Mode.
const (
	TLSDisabled       = "disabled"
	TLSPreferred      = "preferred"
	TLSRequired       = "required"
	TLSVerifyCA       = "verify-ca"
	TLSVerifyIdentity = "verify-identity"
)

var tlsModes = []string{TLSDisabled, TLSPreferred, TLSRequired, TLSVerifyCA, TLSVerifyIdentity}

// String leaves out the password.
func (c Config) String() string { return fmt.Sprintf("mysql://%s@%s/%s", c.User, c.Addr, c.Database) }

const urlForm = "mysql://user:password@host:3306/database"

// ParseURL reads mysql://user:password@host:3306/database?option=value. Its errors quote no
// part of the URL, since a password that was not escaped may have spilled into any of them.
func ParseURL(text string) (Config, error) {
	config, err := ParseServerURL(text)
	if err == nil && config.Database == "" {
		return Config{}, errIncomplete
	}
	return config, err
}

var errIncomplete = errors.New("the URL needs a user, a host and a database, as in " + urlForm)

// ParseServerURL is ParseURL for one that may leave the database out.
func ParseServerURL(text string) (Config, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Fragment != "" || strings.Contains(parsed.EscapedPath(), "@") {
		return Config{}, errors.New("the URL is not of the form " + urlForm + "; percent-encode any special characters in the password")
	}
	config := Config{
		Addr:     net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "3306")),
		User:     parsed.User.Username(),
		Database: strings.TrimPrefix(parsed.Path, "/"),
	}
	config.Password, _ = parsed.User.Password()
	if parsed.Scheme != "mysql" || parsed.Hostname() == "" || config.User == "" {
		return Config{}, errIncomplete
	}
	options, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return Config{}, errors.New("the URL's options are not of the form ?name=value&name=value")
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if err := config.set(name, options.Get(name)); err != nil {
			return Config{}, err
		}
	}
	return config, config.TLS.validate()
}

func (c *Config) set(option, value string) (err error) {
	count := func(into *int, limit int) error {
		if *into, err = strconv.Atoi(value); err != nil || *into < 1 || *into > limit {
			return fmt.Errorf("the URL's %s must be a number from 1 to %d", option, limit)
		}
		return nil
	}
	switch option {
	case "tls":
		c.TLS.Mode = strings.ReplaceAll(strings.ToLower(value), "_", "-")
	case "tls_ca":
		c.TLS.CAFile = value
	case "tls_cert":
		c.TLS.CertFile = value
	case "tls_key":
		c.TLS.KeyFile = value
	case "timeout":
		if c.Timeout, err = time.ParseDuration(value); err != nil || c.Timeout < 2*time.Second {
			return errors.New("the URL's timeout must be a duration of 2s or more")
		}
	case "snapshot_workers":
		return count(&c.SnapshotWorkers, 64)
	case "snapshot_range_rows":
		return count(&c.SnapshotRangeRows, 10_000_000)
	default:
		return errors.New("the URL has an unknown option; there are tls, tls_ca, tls_cert, tls_key, timeout, snapshot_workers and snapshot_range_rows")
	}
	return nil
}

// mode is verify-ca where only a CA is given, as it is for the mysql client.
func (t TLS) mode() string {
	if t.Mode == "" && t.CAFile != "" {
		return TLSVerifyCA
	}
	return cmp.Or(t.Mode, TLSPreferred)
}

func (t TLS) validate() error {
	switch mode := t.mode(); {
	case !slices.Contains(tlsModes, mode):
		return errors.New("the URL's tls must be one of " + strings.Join(tlsModes, ", "))
	case mode == TLSVerifyCA && t.CAFile == "":
		return errors.New("tls=verify-ca needs tls_ca, the file of the authority that signed the server's certificate")
	case mode != TLSVerifyCA && mode != TLSVerifyIdentity && t.CAFile != "":
		return errors.New("tls_ca is used only with tls=verify-ca or tls=verify-identity")
	case (t.CertFile == "") != (t.KeyFile == ""):
		return errors.New("tls_cert and tls_key must be given together")
	}
	return nil
}

// load reads the files afresh for each connection, so that renewed certificates are picked up.
func (t TLS) load(addr string) (*tls.Config, error) {
	wrong := func(err error) error {
		return &connectors.SetupError{Cause: "TLS for MySQL: " + err.Error(), Remedy: "correct the URL's tls options"}
	}
	if err := t.validate(); err != nil {
		return nil, wrong(err)
	}
	if t.mode() == TLSDisabled {
		return nil, nil
	}
	host, _, _ := net.SplitHostPort(addr)
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12, InsecureSkipVerify: t.mode() != TLSVerifyIdentity}
	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, wrong(err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, wrong(fmt.Errorf("%s holds no certificate", t.CAFile))
		}
	}
	if t.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, wrong(err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if t.mode() == TLSVerifyCA {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

// verifyChain checks who signed a certificate, but not whom it names.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
