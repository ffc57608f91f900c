package iceberg

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/apache/iceberg-go/catalog/rest"
	sqlite3 "modernc.org/sqlite/lib"

	"millrace/connectors"
	"millrace/internal/status"
)

// errConflict says that a commit was not made because another came first.
var errConflict = errors.New("another writer changed the table during the commit")

// inDoubt marks the error of a commit that may have been made all the same.
type inDoubt struct{ error }

func (e inDoubt) Unwrap() error { return e.error }

// startAfresh is the remedy for a table that millrace cannot work with.
const startAfresh = "give the sink another table, or drop this one so that millrace creates it again"

func setupError(remedy, cause string, args ...any) error {
	return &connectors.SetupError{Cause: fmt.Sprintf(cause, args...), Remedy: remedy}
}

func isSetup(err error) bool { return errors.As(err, new(*connectors.SetupError)) }

func (s *Sink) classify(err error) error { return s.catalog.classify(err) }

// classify readies an error to leave the package. It names the table, hides the connection's
// secrets, and marks the error if it may pass by itself.
func (c *catalog) classify(err error) error {
	if err == nil {
		return nil
	}
	if setup, ok := errors.AsType[*connectors.SetupError](err); ok {
		return &connectors.SetupError{Cause: c.hide(setup.Cause), Remedy: setup.Remedy, Guess: setup.Guess}
	}
	code := sqliteCode(err)
	if code == sqlite3.SQLITE_NOTADB || code == sqlite3.SQLITE_CORRUPT {
		return setupError("correct the connection's url, or restore the file", "%s is not a sound SQLite catalog: %v", c.address, err)
	}
	if c.table.Name != "" {
		err = fmt.Errorf("table %s: %w", c.table, err)
	}
	if text := c.hide(err.Error()); text != err.Error() {
		err = rewordedError{err, text}
	}
	if code == sqlite3.SQLITE_FULL || awsStatus(err) == http.StatusInsufficientStorage {
		err = connectors.OfKind(status.DiskFull, err)
	}
	// SQLITE_ERROR, the lowest code, is a statement that does not fit the database.
	if code > sqlite3.SQLITE_ERROR || errors.As(err, new(syscall.Errno)) || errors.Is(err, errConflict) {
		return connectors.Retry(err)
	}
	return err
}

// hide is for servers that quote what they were sent.
func (c *catalog) hide(text string) string {
	for _, secret := range c.secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, hidden)
		}
	}
	return text
}

type rewordedError struct {
	error
	text string
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.error }

// classifyRemote takes the error of a catalog's server or of S3. All but a refusal may pass.
func classifyRemote(err error) error {
	switch code := awsStatus(err); {
	case err == nil || isSetup(err):
		return err
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrForbidden), errors.Is(err, rest.ErrOAuthError):
		return setupError("correct the connection's token, credential or keys, or grant its account the namespace and the table", "the catalog refuses: %v", err)
	case code == http.StatusUnauthorized, code == http.StatusForbidden, slices.Contains(awsRefusals, awsCode(err)):
		return setupError("correct the connection's access_key and secret_key, or let them list, read, write and delete there", "access is denied: %v", err)
	case code == http.StatusMovedPermanently, awsCode(err) == "AuthorizationHeaderMalformed":
		return setupError("set the connection's region to the bucket's", "%v", err)
	case strings.Contains(err.Error(), "types incompatible with the existing columns"):
		return setupError("set the metastore's hive.metastore.disallow.incompatible.col.type.changes to false", "Hive refuses the view's new columns: %v", err)
	case strings.Contains(err.Error(), "Invalid region"):
		return setupError("set the connection's region, or AWS_REGION", "%v", err)
	case errors.Is(err, rest.ErrBadRequest) && !errors.Is(err, errConflict):
		return setupError("correct the connection's url or warehouse, or the table's name", "the catalog refuses: %v", err)
	}
	return connectors.Retry(err)
}

// awsRefusals come with status 400.
var awsRefusals = []string{"AccessDeniedException", "UnrecognizedClientException", "InvalidSignatureException"}

func awsStatus(err error) int {
	var reply interface{ HTTPStatusCode() int }
	if errors.As(err, &reply) {
		return reply.HTTPStatusCode()
	}
	return 0
}

func awsCode(err error) string {
	var reply interface{ ErrorCode() string }
	if errors.As(err, &reply) {
		return reply.ErrorCode()
	}
	return ""
}
