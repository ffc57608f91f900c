//go:build servers

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"millrace/internal/testenv"
)

const (
	topologyName  = "store"
	redisPassword = "cache-secret"
	token         = "token-secret"
)

// sink is an entry of the topology, with what a test needs to check it.
type sink struct {
	name, from string
	// A Redis sink has a key, and an Iceberg sink a table.
	key, table string
	json       bool
	// options are further fields, each followed by a comma.
	options string
}

// project is a user's folder: a topology, its state and its lake, with a database and a Redis of its own.
type project struct {
	t     *testing.T
	mysql *testenv.MySQL
	redis *testenv.Redis
	cache *redis.Client
	// redisURL, unless empty, leads the topology to another Redis than its own.
	redisURL string

	name, fileName   string
	dir, state, addr string
	env              []string
	// runUnder, unless nil, is a command that `run` is given to.
	runUnder []string

	// databases maps each MySQL connection to its database. The first is named shop.
	databases          map[string]string
	zone, mysqlOptions string
	views              map[string]string
	sinks              []sink
}

func newProject(t *testing.T, mysql *testenv.MySQL) *project {
	t.Helper()
	must(t, listSources())
	p := &project{
		t: t, mysql: mysql, redis: testenv.StartRedis(t, "--user", "app", "on", ">"+redisPassword, "~*", "+@all"),
		name: topologyName, fileName: "store.yaml", dir: t.TempDir(), addr: testenv.FreeAddr(t),
		env:       []string{"MYSQL_PASSWORD=" + testenv.ReaderPassword, "REDIS_PASSWORD=" + redisPassword},
		databases: map[string]string{"shop": mysql.NewDatabase(t)}, zone: "+00:00", views: map[string]string{},
	}
	p.cache, p.state = p.redis.Client(t), filepath.Join(p.dir, "state")
	t.Cleanup(p.checkFilesForSecrets)
	return p
}

// elsewhere is the same topology on another machine: it shares the sinks, but not the state.
func (p *project) elsewhere() *project {
	other := *p
	other.state, other.addr = filepath.Join(p.dir, "other-state"), testenv.FreeAddr(p.t)
	return &other
}

func (p *project) copyStateOf(other *project) { must(p.t, os.CopyFS(p.state, os.DirFS(other.state))) }

func (p *project) file() string    { return filepath.Join(p.dir, p.fileName) }
func (p *project) catalog() string { return filepath.Join(p.dir, "lake", "catalog.db") }

// header is the topology up to its views.
func (p *project) header() string {
	var text strings.Builder
	fmt.Fprintf(&text, "version: 1\nname: %s\ntimezone: %q\nconnections:\n", topologyName, p.zone)
	for _, name := range slices.Sorted(maps.Keys(p.databases)) {
		fmt.Fprintf(&text, "  %s: {type: mysql, url: \"mysql://%s:${MYSQL_PASSWORD}@%s/%s%s\"}\n", name, testenv.ReaderUser, p.mysql.Addr, p.databases[name], p.mysqlOptions)
	}
	fmt.Fprintf(&text, "  cache: {type: redis, url: %q}\n", cmp.Or(p.redisURL, "redis://app:${REDIS_PASSWORD}@"+p.redis.Addr+"/0"))
	text.WriteString("  lake: {type: iceberg, url: \"sqlite:lake/catalog.db\"}\n")
	return text.String()
}

// save writes the topology file.
func (p *project) save() {
	var text strings.Builder
	text.WriteString(p.header() + "views:\n")
	for _, name := range slices.Sorted(maps.Keys(p.views)) {
		fmt.Fprintf(&text, "  %s: |\n    %s\n", name, strings.Join(strings.Fields(p.views[name]), " "))
	}
	text.WriteString("sinks:\n")
	for _, s := range p.sinks {
		place := fmt.Sprintf("to: cache, key: %q", s.key)
		if s.json {
			place += ", format: json"
		} else if s.table != "" {
			place = fmt.Sprintf("to: lake, table: %q", s.table)
		}
		fmt.Fprintf(&text, "  %s: {%s from: %q, %s}\n", s.name, s.options, s.from, place)
	}
	p.write(text.String())
}

func (p *project) write(topology string) {
	must(p.t, os.WriteFile(p.file(), []byte(topology), 0o600))
}

// exec runs statements in the shop's database.
func (p *project) exec(statements ...string) {
	p.t.Helper()
	p.mysql.Exec(p.t, p.databases["shop"], statements...)
}

func (p *project) checkForSecrets(place string, content []byte) {
	for _, secret := range []string{testenv.ReaderPassword, redisPassword, token, testenv.S3SecretKey} {
		if bytes.Contains(content, []byte(secret)) {
			p.t.Errorf("%s holds the secret %q", place, secret)
		}
	}
}

func (p *project) checkFilesForSecrets() {
	must(p.t, filepath.WalkDir(p.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		p.checkForSecrets(path, content)
		return err
	}))
}
