//go:build servers

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"time"
)

type fault struct {
	name   string
	weight int
	strike func()
}

func (s *soak) faults() []fault {
	faults := []fault{
		{"SIGKILL", 20, func() {
			s.mortal.running.report()
			s.mortal.running.Kill()
			s.write(0)
			s.mortal.running = s.mortal.start()
		}},
		{"MySQL killed", 2, func() { s.restartMySQL(s.mysql.Kill) }},
		{"MySQL stopped", 1, func() { s.restartMySQL(func() { s.mysql.Stop(s.t) }) }},
		{"MySQL cut off", 6, s.toMySQL.cut},
		{"Redis restarted empty", 3, func() { s.outage(func() { s.redis.Stop(s.t) }, func() { s.redis.Start(s.t) }) }},
		{"Redis flushed", 2, func() { must(s.t, s.cache.FlushAll(s.t.Context()).Err()) }},
		{"Redis cut off", 4, s.toRedis.cut},
		{"Iceberg catalog locked", 1, func() {
			unlock := pick(s.random, s.workers()...).lockCatalog()
			s.write(time.Second)
			unlock()
		}},
		{"unused column changed", 4, func() { s.toggleColumn(pick(s.random, "orders", "customers", "stock"), "INVISIBLE") }},
		{"mirrored column changed", 4, func() { s.toggleColumn("notes", "DEFAULT 7") }},
		{"column retyped", 2, func() {
			s.exec("ALTER TABLE products MODIFY price " + pick(s.random, "DECIMAL(8,2)", "DECIMAL(9,2)", "DECIMAL(10,2)") + " NOT NULL")
		}},
		{"table swapped", 2, func() {
			s.exec("CREATE TABLE _orders_new LIKE orders", "INSERT INTO _orders_new (id, customer_id, sku, quantity, state, placed, memo) SELECT * FROM orders WHERE id % 50",
				"RENAME TABLE orders TO _orders_old, _orders_new TO orders", "DROP TABLE _orders_old")
		}},
		{"TRUNCATE", 2, func() { s.exec("TRUNCATE " + pick(s.random, "visits", "tags")) }},
		{"statement logged", 2, func() { s.writeUnder("binlog_format = STATEMENT", "binlog_format = ROW") }},
		{"minimal row images", 2, func() { s.writeUnder("binlog_row_image = MINIMAL", "binlog_row_image = FULL") }},
		{"XA", 3, s.writeInTwoPhases},
		{"log rotated", 1, func() { s.exec("FLUSH BINARY LOGS") }},
		{"SQL edited", 3, s.edit},
	}
	if s.far != nil {
		faults = append(faults, s.far.faults(s)...)
	}
	return faults
}

func (s *soak) outage(begin, end func()) {
	begin()
	s.write(time.Second)
	end()
}

func (s *soak) restartMySQL(stop func()) {
	stop()
	s.mysql.Start(s.t)
	s.writes.connect(s.project)
}

func (s *soak) toggleColumn(table, attribute string) {
	column := fmt.Sprint("extra", s.random.IntN(3))
	change, place := "ADD", pick(s.random, "", " FIRST")
	switch key := table + "." + column; {
	case !s.columns[key]:
		s.columns[key] = true
	case place != "":
		change = "MODIFY"
	default:
		s.columns[key] = false
		s.exec("ALTER TABLE " + table + " DROP " + column)
		return
	}
	s.exec(fmt.Sprintf("ALTER TABLE %s %s %s INT %s%s", table, change, column, attribute, place))
}

func (s *soak) writeUnder(setting, undoing string) {
	s.writes.exec("SET " + setting)
	s.writes.write(5)
	s.writes.exec("SET " + undoing)
}

// writeInTwoPhases kills a worker while the transaction is prepared.
func (s *soak) writeInTwoPhases() {
	s.writes.exec("XA START 'soak'")
	for range 5 {
		s.writes.exec(s.writes.statement(s.writes.random))
	}
	s.writes.exec("XA END 'soak'")
	s.writes.exec("XA PREPARE 'soak'")
	time.Sleep(time.Duration(s.random.IntN(1500)) * time.Millisecond)
	s.mortal.running.Kill()
	s.writes.exec(pick(s.random, "XA COMMIT 'soak'", "XA COMMIT 'soak'", "XA ROLLBACK 'soak'"))
	s.mortal.running = s.mortal.start()
}

// edit has a view read another column, or no longer.
func (s *soak) edit() {
	if s.edited, s.views["sales"] = !s.edited, salesView; s.edited {
		s.views["sales"] = strings.Replace(salesView, "<> 'void'", "<> 'void' AND COALESCE(o.memo, '') <> 'Ann'", 1)
	}
	for _, w := range s.workers() {
		s.save(w)
		// A process that cannot check the file refuses it.
		w.wait()
		before := w.running.logged("msg=reloading")
		s.writes.until("the reload", func() bool {
			must(s.t, w.running.Signal(syscall.SIGHUP))
			time.Sleep(500 * time.Millisecond)
			return w.running.logged("msg=reloading") > before
		})
	}
}
