// Package shop is the MySQL server that the benchmarks read, and the changes that are made to it.
package shop

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/bench/internal/tally"
	"millrace/internal/servers"
)

const (
	customers = 100_000
	products  = 10_000

	// JoinSQL has a row for each order. Its first column is the key.
	JoinSQL = "SELECT o.id, o.qty, o.qty * o.price AS total, o.status, o.created_at," +
		" c.name AS customer, c.region, p.title AS product, p.category" +
		" FROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id JOIN shop.products p ON p.id = o.product_id"
)

//go:embed shop.sql
var schemaSQL string

// Stock is what a shop starts with, and how that changes.
type Stock struct {
	Orders int
	// Skewed gives a few customers and products many of the orders, and has customers and products change too.
	Skewed bool
	// NoteBytes, if not 0, replaces the usual 32 characters of an order's note with so many that do not compress.
	NoteBytes int
}

// Shop is a server and a session of its root.
type Shop struct {
	Stock
	Server  *servers.Server
	Conn    *client.Conn
	traffic *traffic
}

// Open starts a server and fills it. mysqld may be empty, for the usual one.
func Open(ctx context.Context, mysqld, dir string, stock Stock) (*Shop, error) {
	server, err := servers.StartMySQL(ctx, servers.MySQLOptions{Dir: dir, Program: mysqld, GTID: true, Flags: []string{
		"--default-time-zone=+00:00",
		"--innodb-buffer-pool-size=3G",
		"--innodb-redo-log-capacity=1G",
		"--innodb-flush-log-at-trx-commit=0",
		// A frozen contender reads nothing, and must not be hung up on for it.
		"--net-write-timeout=7200",
	}})
	if err != nil {
		return nil, err
	}
	s := &Shop{Stock: stock, Server: server, traffic: newTraffic(stock)}
	if s.Conn, err = s.connect(""); err == nil {
		err = s.fill(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close kills the server.
func (s *Shop) Close() {
	if s.Conn != nil {
		s.Conn.Close()
	}
	s.Server.Kill()
}

func (s *Shop) connect(database string) (*client.Conn, error) {
	return client.Connect(s.Server.Addr, "root", "", database)
}

func (s *Shop) fill(ctx context.Context) error {
	statements := strings.Split(strings.TrimSuffix(schemaSQL, ";\n"), ";\n")
	statements = append(statements,
		// Contenders get these rows from their snapshots, so logging them would only take time.
		"SET sql_log_bin = 0",
		fmt.Sprintf("SET cte_max_recursion_depth = %d", customers),
		fmt.Sprintf(`INSERT INTO customers WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
			SELECT i, CONCAT('customer ', i), CONCAT('region ', i %% 30), CONCAT('c', i, '@example.com') FROM n`, customers),
		fmt.Sprintf(`INSERT INTO products
			SELECT id, CONCAT('product number ', id), CONCAT('category ', id %% 50) FROM customers WHERE id <= %d`, products))
	for done := 0; done < s.Orders; done += customers {
		statements = append(statements, fmt.Sprintf(`INSERT INTO orders
			SELECT %[1]d + id, 1 + FLOOR(POW(RAND(), %[5]g) * %[2]d), 1 + FLOOR(POW(RAND(), %[5]g) * %[3]d), 1 + FLOOR(RAND() * 9), ROUND(RAND() * 500, 2),
				'new', '2026-01-01' + INTERVAL %[1]d + id SECOND, %[6]s
			FROM customers WHERE id <= %[4]d`, done, customers, products, s.Orders-done, s.skew(), s.noteSQL()))
	}
	for _, statement := range append(statements, "SET sql_log_bin = 1", "ANALYZE TABLE customers, products, orders") {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if _, err := s.Execute(statement); err != nil {
			return err
		}
	}
	return nil
}

// skew is the power to which a uniform choice of a customer or a product is raised.
func (s Stock) skew() float64 {
	if s.Skewed {
		return 3
	}
	return 1
}

func (s Stock) noteSQL() string {
	if s.NoteBytes == 0 {
		return "MD5(RAND())"
	}
	// One call gives at most 1,024 bytes.
	return fmt.Sprintf("HEX(CONCAT(RANDOM_BYTES(%d), RANDOM_BYTES(%[1]d)))", s.NoteBytes/4)
}

// Answer returns the rows of a SELECT.
func (s *Shop) Answer(query string) (tally.Tally, error) {
	rows := tally.Tally{}
	var result mysql.Result
	var fields []tally.Field
	return rows, s.Conn.ExecuteSelectStreaming(query, &result, func(values []mysql.FieldValue) error {
		fields = fields[:0]
		for i := range values {
			text := string(values[i].AsString())
			if values[i].Type != mysql.FieldValueTypeString {
				text = values[i].String()
			}
			fields = append(fields, tally.Field{Name: string(result.Fields[i].Name), Value: text})
		}
		rows[tally.NewRow(fields)]++
		return nil
	}, nil)
}

// Execute runs a statement and returns how many rows it changed.
func (s *Shop) Execute(statement string) (int, error) { return execute(s.Conn, statement) }

func execute(conn *client.Conn, statement string) (int, error) {
	result, err := conn.Execute(statement)
	if err != nil {
		return 0, fmt.Errorf("%.80s: %w", statement, err)
	}
	defer result.Close()
	return int(result.AffectedRows), nil
}
