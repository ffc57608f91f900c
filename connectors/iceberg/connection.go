package iceberg

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
)

// Connection says where a catalog and its tables' files are.
type Connection struct {
	// URL is "sqlite:" and a file's absolute path, a REST catalog's http(s) URL, "glue:" with or
	// without a catalog's id, or a Hive metastore's thrift://host:port.
	URL string
	// Warehouse is the absolute path or the s3:// URL under which new tables go. A REST catalog
	// is only told it, so there it may be a name, or empty.
	Warehouse string
	Access    Access
}

// Access is what a catalog and S3 ask of their clients. Every field is optional.
type Access struct {
	// Token is a REST catalog's bearer token. Credential is "id:secret", which is exchanged for
	// one at AuthURL, or else at the catalog, with Scope.
	Token, Credential, AuthURL, Scope string
	// SignAs is the AWS service, such as s3tables, for which requests to a REST catalog are signed.
	SignAs string
	// Region and the keys serve S3, Glue and signing. Without them the AWS SDK's own sources do.
	Region, AccessKey, SecretKey, SessionToken string
	// Endpoint is the URL of an S3 server other than Amazon's.
	Endpoint string
}

// String keeps the secrets out of anything that prints a Config.
func (Access) String() string { return hidden }

// GoString does the same for %#v.
func (Access) GoString() string { return hidden }

const hidden = "[hidden]"

func (a Access) secrets() []string {
	_, clientSecret, _ := strings.Cut(a.Credential, ":")
	return []string{a.Token, a.Credential, clientSecret, a.SecretKey, a.SessionToken}
}

// storageProperties spells the access to S3 for iceberg-go.
func (a Access) storageProperties() ice.Properties {
	properties := ice.Properties{}
	for name, value := range map[string]string{
		iceio.S3Region: a.Region, iceio.S3EndpointURL: a.Endpoint,
		iceio.S3AccessKeyID: a.AccessKey, iceio.S3SecretAccessKey: a.SecretKey, iceio.S3SessionToken: a.SessionToken,
	} {
		if value != "" {
			properties[name] = value
		}
	}
	if a.Endpoint != "" {
		// Other makers' servers ignore the region, which the SDK insists on, and many refuse its checksums.
		properties[iceio.S3Region], properties[iceio.S3CompatMode] = properties.Get(iceio.S3Region, "us-east-1"), "true"
	}
	return properties
}

type catalogKind int

const (
	unknownCatalog catalogKind = iota
	sqliteCatalog
	restCatalog
	glueCatalog
	hiveCatalog
)

var kindsByScheme = map[string]catalogKind{"sqlite": sqliteCatalog, "http": restCatalog, "https": restCatalog, "glue": glueCatalog, "thrift": hiveCatalog}

// kind also returns what follows the URL's scheme.
func (c Connection) kind() (catalogKind, string) {
	scheme, rest, found := strings.Cut(c.URL, ":")
	if !found {
		return unknownCatalog, ""
	}
	return kindsByScheme[scheme], rest
}

// Address tells catalogs apart. That of a valid connection holds no secret.
func (c Connection) Address() string {
	switch kind, _ := c.kind(); {
	case kind == restCatalog && c.Warehouse != "":
		return c.URL + "/" + url.PathEscape(c.Warehouse)
	case kind == glueCatalog && c.Access.Region != "":
		return c.URL + "/" + c.Access.Region
	}
	return c.URL
}

// ChoosesFolders reports whether Folder says where a sink's table lies.
func (c Connection) ChoosesFolders() bool {
	kind, _ := c.kind()
	return kind != restCatalog && c.Warehouse != ""
}

// Validate returns the first thing wrong with a connection, with its remedy. It does no I/O, and
// quotes no URL, since a wrong one may hold a password.
func (c Connection) Validate() error {
	kind, rest := c.kind()
	a := c.Access
	switch {
	case kind == unknownCatalog, kind == sqliteCatalog && !filepath.IsAbs(rest), kind == glueCatalog && strings.HasPrefix(rest, "/"):
		return setupError("write the connection's url as sqlite:path/to/catalog.db, https://host/path, glue: or thrift://host:9083",
			"the Iceberg catalog is not a SQLite file, a REST catalog, Glue or a Hive metastore")
	case (kind == restCatalog || kind == hiveCatalog) && !isPlainURL(c.URL, "http", "https", "thrift"):
		return setupError("give only its scheme, host, port and path, and put a secret in token or credential", "the Iceberg catalog's url has no host, or has a user or a query")
	case kind != restCatalog && a.Token+a.Credential+a.AuthURL+a.Scope+a.SignAs != "":
		return setupError("leave them out", "token, credential, auth_url, scope and sign_as are for a REST catalog only")
	case a.Token != "" && a.Credential != "", a.SignAs != "" && a.Token+a.Credential != "":
		return setupError("keep one", "token, credential and sign_as are each a way to log in to a REST catalog")
	case a.Credential == "" && a.AuthURL+a.Scope != "":
		return setupError("set credential to id:secret, or leave them out", "auth_url and scope serve a credential, and there is none")
	case a.AuthURL != "" && !isPlainURL(a.AuthURL, "http", "https"):
		return setupError("write it as https://host/path", "auth_url is not an http or https URL without a user or a query")
	case a.Endpoint != "" && !isPlainURL(a.Endpoint, "http", "https"):
		return setupError("write it as https://host:port, and put the keys in access_key and secret_key", "endpoint is not an http or https URL without a user or a query")
	case (a.AccessKey == "") != (a.SecretKey == ""), a.SessionToken != "" && a.AccessKey == "":
		return setupError("set both, or neither to use the AWS environment's", "access_key and secret_key go together, and session_token needs them")
	case strings.Contains(c.Warehouse, "://") && strings.Contains(c.Warehouse, "@") && kind != restCatalog:
		return setupError("put the keys in access_key and secret_key", "the warehouse's URL has a user")
	case c.Warehouse == "" || kind == restCatalog:
		return nil
	case !filepath.IsAbs(c.Warehouse) && !isObject(c.Warehouse):
		return setupError("set the connection's warehouse to a folder on this machine, or to s3://bucket/prefix", "the warehouse %q is not a local folder or in S3", c.Warehouse)
	case strings.ContainsAny(c.Warehouse, urlMarks):
		return setupError("choose a folder without them", "the warehouse %q holds one of %s, which Iceberg's readers take for part of a URL", c.Warehouse, urlMarks)
	}
	return nil
}

func isPlainURL(text string, schemes ...string) bool {
	u, err := url.Parse(text)
	return err == nil && slices.Contains(schemes, u.Scheme) && u.Hostname() != "" && u.User == nil && u.RawQuery == "" && u.Fragment == ""
}
