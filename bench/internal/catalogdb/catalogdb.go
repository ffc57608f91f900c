// Package catalogdb gives a benchmark a MySQL to keep its catalog in.
package catalogdb

import (
	"context"
	"path/filepath"
	"time"

	"millrace/connectors/mysql/wire"
	"millrace/internal/servers"
)

// StartMySQL returns a server with its data under dir, and the URL of an empty database on it.
func StartMySQL(ctx context.Context, dir string) (_ *servers.Server, url string, _ error) {
	mysql, err := servers.StartMySQL(ctx, servers.MySQLOptions{Dir: filepath.Join(dir, "mysql")})
	if err != nil {
		return nil, "", err
	}
	root, err := wire.Dial(ctx, wire.Options{Addr: mysql.Addr, User: "root", Timeout: time.Minute})
	if err == nil {
		defer root.Close()
		err = root.Exec("CREATE DATABASE catalog")
	}
	if err != nil {
		mysql.Kill()
	}
	return mysql, "mysql://root@" + mysql.Addr + "/catalog", err
}
