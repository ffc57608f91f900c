// Package servers runs throwaway MySQL, Redis, Kafka, HBase and search servers on loopback, for
// the demo, the tests and the benchmark.
package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Program is an executable that tools/install.py can provide.
type Program struct {
	Name string
	// Package is the installer's name for it, and its folder in the cache.
	Package string
}

// The programs that this package starts or hands out.
var (
	MySQLServer   = Program{Name: "mysqld", Package: "mysql-8.4"}
	MySQLClient   = Program{Name: "mysql", Package: "mysql-8.4"}
	MariaDBServer = Program{Name: "mariadbd", Package: "mariadb"}
	RedisServer   = Program{Name: "redis-server", Package: "redis"}
	// Each Java runs the jars that lie beside it in ../lib.
	KafkaJava         = Program{Name: "java", Package: "kafka"}
	RegistryJava      = Program{Name: "java", Package: "schema-registry"}
	ElasticsearchJava = Program{Name: "java", Package: "elasticsearch"}
	OpenSearchJava    = Program{Name: "java", Package: "opensearch"}
)

// NotFoundError says which program is missing and how to get it.
type NotFoundError struct {
	Program Program
	Folder  string
}

func (e *NotFoundError) Error() string {
	return fmt.Sprintf("cannot find %s: run `python3 tools/install.py %s` in a checkout of millrace, which puts it in %s",
		e.Program.Name, e.Program.Package, e.Folder)
}

// CacheDir is where tools/install.py keeps what it installs.
func CacheDir() (string, error) {
	if chosen := os.Getenv("MILLRACE_CACHE"); chosen != "" {
		return filepath.Abs(chosen)
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no cache folder, so set MILLRACE_CACHE: %w", err)
	}
	return filepath.Join(userCache, "millrace"), nil
}

// Find returns the program's path, from PATH or else from the cache.
func (p Program) Find() (string, error) {
	if path, err := exec.LookPath(p.Name); err == nil {
		return path, nil
	}
	path, err := p.Cached()
	if err != nil {
		return "", fmt.Errorf("%w; or install it with your package manager and put it on PATH", err)
	}
	return path, nil
}

// Cached returns the path of the pinned version in the cache, whatever PATH holds.
func (p Program) Cached() (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, p.Package)
	path := filepath.Join(folder, "bin", p.Name)
	// The installer writes its marker last; without it the folder may be half filled.
	for _, required := range []string{filepath.Join(folder, ".installed"), path} {
		if _, err := os.Stat(required); err != nil {
			return "", &NotFoundError{Program: p, Folder: folder}
		}
	}
	return path, nil
}
