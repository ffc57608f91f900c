//go:build servers

package iceberg

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"millrace/connectors"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

var namespaces atomic.Int64

// inS3 keeps the catalog, and puts a table with a name of its own in the shared S3.
func (l *lake) inS3() *lake {
	l.Table, l.Warehouse = fmt.Sprintf("shop%d.items", namespaces.Add(1)), "s3://"+testenv.S3Bucket+"/lake"
	l.Access = Access{Endpoint: testenv.SharedS3(l).Endpoint, AccessKey: testenv.S3AccessKey, SecretKey: testenv.S3SecretKey}
	return l
}

func restLake(t testing.TB) *lake {
	l := newLake(t).inS3()
	l.URL, l.Warehouse, l.Access.SignAs = testenv.SharedS3(t).CatalogURL, "", "s3tables"
	return l
}

// eachStore runs a test on a SQLite catalog with a local folder, and on a REST catalog with S3.
func eachStore(t *testing.T, test func(t *testing.T, l *lake)) {
	t.Parallel()
	for name, store := range map[string]func(testing.TB) *lake{"local": newLake, "REST and S3": restLake} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, store(t))
		})
	}
}

// inFrontOf returns the URL of a proxy, whose handler decides what to pass on to a server.
func inFrontOf(t testing.TB, server string, handle func(w http.ResponseWriter, r *http.Request, pass http.Handler)) string {
	target, err := url.Parse(server)
	must(t, err)
	pass := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, pass) }))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func isCommit(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/")
}

func TestContractWithRESTAndS3(t *testing.T) {
	t.Parallel()
	testContract(t, func(t *testing.T) *lake { return restLake(t) })
}

// wantWorkingCatalog takes a table through its life, and reads it back in every way.
func (l *lake) wantWorkingCatalog() {
	l.Helper()
	must(l, l.open(itemLayout()).Check(l.Context()))
	l.SnapshotCount = 3
	w := l.claimed(itemLayout())
	for id := range int64(fanIn + 1) {
		w.apply(w.putRange(id*10, id*10+11, fmt.Sprint("commit ", id))...)
	}
	w.apply()
	old := w
	w = w.restart()
	w.apply(w.drop(3))
	w.wantModel()
	equal(l, "compactions", true, old.Counters()["compactions"] > 0)
	equal(l, "snapshots", 3, w.snapshotCount())
	_, err := l.open(itemLayout()).Claim(l.Context(), 1)
	equal(l, "the earlier writer is fenced", status.TakenOver, connectors.FailureOf(err))
	must(l, w.Check(l.Context()))

	datasets, err := l.Discover(l.Context())
	must(l, err)
	rows := int64(-1)
	for _, d := range datasets {
		if d.Name == l.Table {
			rows = *d.Rows
		}
	}
	equal(l, "rows by discovery", int64(len(w.model)), rows)
	location, metadata, err := l.CurrentMetadata(l.Context(), ParseTableName(l.Table))
	must(l, err)
	equal(l, "metadata for the endpoint", w.table().MetadataLocation(), location)
	equal(l, "it has the checkpoint", true, strings.Contains(string(metadata), checkpointKey))

	must(l, w.Close())
	after := ordersAfter["partition retyped"]
	l.Table += "_evolved"
	w, _ = l.evolve(after.view)
	equal(l, "rows after a change of columns", after.rows, w.scanRows())
	must(l, w.Erase(l.Context()))
	equal(l, "rows once it is erased", []string{}, w.scanRows())
	equal(l, "its data files", []string{}, w.filesIn(dataFolder))
}

func TestSQLiteCatalogWithS3(t *testing.T) {
	t.Parallel()
	newLake(t).inS3().wantWorkingCatalog()
}

// Not parallel, since discovery reads every table of the catalog.
func TestRESTCatalog(t *testing.T) { restLake(t).wantWorkingCatalog() }

func TestLargeFilesInS3AreReadInRanges(t *testing.T) {
	t.Parallel()
	w := newLake(t).inS3().claimed(itemLayout())
	w.apply(w.put(1, incompressible(12*rangeBytes)), w.put(2, "small"))
	equal(t, "rows", true, strings.Join(w.modelRows(), "\n") == strings.Join(w.scanRows(), "\n"))
}

func TestRESTCatalogsLogins(t *testing.T) {
	t.Parallel()
	l := restLake(t)
	l.URL = inFrontOf(t, l.URL, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		switch given := r.Header.Get("Authorization"); {
		case strings.HasSuffix(r.URL.Path, "/oauth/tokens"):
			if id, secret, _ := r.BasicAuth(); id+secret+r.FormValue("client_id")+r.FormValue("client_secret") != "mehunter2" {
				http.Error(w, `{"error": "invalid_client"}`, http.StatusUnauthorized)
				return
			}
			fmt.Fprint(w, `{"access_token": "good-token", "token_type": "bearer", "expires_in": 3600}`)
		case given == "Bearer good-token":
			r.Header.Del("Authorization")
			pass.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": {"message": "%s is no good", "type": "NotAuthorizedException", "code": 401}}`, given)
		}
	})
	l.Access.SignAs = ""
	for login, works := range map[[2]string]bool{{"good-token", ""}: true, {"", "me:hunter2"}: true, {"bad-token", ""}: false, {"", "me:hunter3"}: false, {}: false} {
		l.Access.Token, l.Access.Credential = login[0], login[1]
		err := l.open(itemLayout()).Check(t.Context())
		if works {
			must(t, err)
			continue
		}
		wantSetupError(t, err, "correct the connection's token, credential or keys")
		equal(t, "a secret is shown", false, strings.Contains(err.Error(), "bad-token") || strings.Contains(err.Error(), "hunter"))
	}
}

func TestCheckNamesWhatIsWrongWithAServer(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*lake){
		"access is denied":           func(l *lake) { l.Access.SecretKey = "hunter2" },
		"there is no bucket missing": func(l *lake) { l.Warehouse = "s3://missing/lake" },
		"connection refused":         func(l *lake) { l.URL = "http://" + testenv.FreeAddr(t) },
		"connect to metastore":       func(l *lake) { l.URL = "thrift://" + testenv.FreeAddr(t) },
	} {
		l := newLake(t).inS3()
		spoil(l)
		wantSetupError(t, l.open(itemLayout()).Check(t.Context()), want)
	}
}

func TestS3ThatRefusesWritesLosesNothing(t *testing.T) {
	t.Parallel()
	l := restLake(t)
	var full atomic.Bool
	l.Access.Endpoint = inFrontOf(t, l.Access.Endpoint, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if full.Load() && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".avro") {
			http.Error(w, "<Error><Code>XMinioStorageFull</Code><Message>the disks are full</Message></Error>", http.StatusInsufficientStorage)
			return
		}
		pass.ServeHTTP(w, r)
	})
	w := l.claimed(itemLayout())
	w.apply(w.putRange(1, 10, "a")...)
	full.Store(true)
	records := []connectors.Record{w.put(1, "b"), w.drop(2)}
	err := w.try(chunksOf(records))
	wantRetry(t, err)
	equal(t, "kind", status.DiskFull, connectors.FailureOf(err))
	full.Store(false)
	w.claim(1)
	w.apply(records...)
	w.wantModel()
	w.wantNoStrays()
}
