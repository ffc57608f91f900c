package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/statement"
	"millrace/connectors/mysql/wire"
)

// checker collects what Check finds.
type checker struct {
	conn     *session
	notes    []string
	problems []error
}

// Check implements connectors.Source.
func (s *Source) Check(ctx context.Context, reads []connectors.TableRead, zone *time.Location) ([]string, error) {
	var c checker
	err := s.with(ctx, func(conn *session) error {
		c.conn = conn
		watch, err := c.tables(reads, s.config.Database)
		if err == nil {
			err = c.settings()
		}
		if err == nil {
			err = c.log(ctx, s, watch)
		}
		if err == nil {
			err = c.zone(cmp.Or(zone, time.UTC))
		}
		if err == nil && s.replica != nil {
			err = c.keep(s.checkReplica(ctx, conn))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.notes, errors.Join(c.problems...)
}

// keep records a SetupError, and returns any other.
func (c *checker) keep(err error) error {
	if _, ok := errors.AsType[*connectors.SetupError](err); !ok {
		return err
	}
	c.problems = append(c.problems, err)
	return nil
}

func (c *checker) problem(cause, remedy string) {
	c.problems = append(c.problems, &connectors.SetupError{Cause: cause, Remedy: remedy})
}

func (c *checker) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

func (c *checker) settings() error {
	shown, err := c.conn.variables("VARIABLES", "binlog_format", "binlog_row_image", "binlog_row_value_options", "log_bin")
	if err != nil {
		return err
	}
	for _, setting := range [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_value_options", ""}} {
		if name, want := setting[0], setting[1]; shown[name] != want {
			c.problem(fmt.Sprintf("the MySQL server's %s is '%s', not '%s'", name, shown[name], want), c.conn.howToSet(name, quoteText(want))+", and have its writers reconnect")
		}
	}
	if shown["log_bin"] != "ON" {
		c.problems = append(c.problems, errNoLog)
	}
	kept, err := c.conn.retention()
	if kept > 0 && kept < 24*time.Hour {
		// A server that counts only in days cannot keep less than one.
		c.note("the server keeps its binary log for only %s, and a longer stop needs a new snapshot; for a week, %s", kept, c.conn.howToSet("binlog_expire_logs_seconds", "604800"))
	}
	return err
}

func (c *checker) log(ctx context.Context, s *Source, watch *watchList) error {
	status, err := c.conn.logStatus()
	if errors.Is(err, errNoLog) {
		return nil
	}
	if err := c.keep(cmp.Or(err, checkFilters(status, watch))); err != nil {
		return err
	}
	// Trying covers roles and proxies as SHOW GRANTS does not. The grant is checked before the file is looked for.
	from := cmp.Or(status.end, binlog.Point{File: "none", Offset: 4})
	if _, err = s.scanLog(ctx, from, from, watchNothing, func(*binlog.Step) {}); c.keep(err) != nil && status.end == from {
		return err
	}
	return c.replica()
}

func (c *checker) replica() error {
	variable, show := "log_replica_updates", "SHOW REPLICA STATUS"
	if !c.conn.isMySQL(8, 0, 26) {
		variable, show = "log_slave_updates", "SHOW SLAVE STATUS"
	}
	logged, err := c.conn.Row("SELECT @@global.log_bin AND NOT @@global." + variable)
	if err != nil || logged[0] == "0" {
		return err
	}
	sources, err := c.conn.Texts(show)
	if len(sources) > 0 {
		c.problem("the MySQL server is a replica that does not log what it applies", "set "+variable+"=ON in its configuration, and restart it")
	}
	if wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return nil
	}
	return err
}

func checkFilters(status logStatus, watch *watchList) error {
	var problems []error
	var seen []string
	for _, table := range watch.tables {
		database := table.name.Database
		listed := func(list string) bool {
			return slices.ContainsFunc(strings.Split(list, ","), func(name string) bool {
				return name == database || watch.foldCase && strings.EqualFold(name, database)
			})
		}
		remedy := ""
		if status.only != "" && !listed(status.only) {
			remedy = "add binlog-do-db=" + database + " to"
		} else if status.only == "" && listed(status.ignored) {
			remedy = "remove binlog-ignore-db=" + database + " from"
		}
		if remedy != "" && !slices.Contains(seen, database) {
			seen, problems = append(seen, database), append(problems, &connectors.SetupError{
				Cause: "the MySQL server leaves database " + database + " out of its binary log", Remedy: remedy + " its configuration, and restart it",
			})
		}
	}
	return errors.Join(problems...)
}

func checkEngine(t *table) error {
	if t.engine == "InnoDB" {
		return nil
	}
	return &connectors.SetupError{
		Cause:  fmt.Sprintf("table %s uses the %s engine, which cannot be copied consistently without locks", nameOf(&t.Table), t.engine),
		Remedy: "run ALTER TABLE " + quoteTable(t.Database, t.Name) + " ENGINE=InnoDB",
	}
}

// tables returns the tables that a Read would watch, as far as they can be known.
func (c *checker) tables(reads []connectors.TableRead, database string) (*watchList, error) {
	if database != "" {
		if err := c.keep(c.conn.checkDatabase(database)); err != nil {
			return nil, err
		}
	}
	catalog := newCatalog(c.conn)
	watch := &watchList{numbers: map[statement.Name]int{}, foldCase: c.conn.foldCase}
	for _, read := range reads {
		if watch.number(read.Table.Database, read.Table.Name) < 0 {
			watch.add(nameOf(&read.Table))
			if err := c.keep(c.table(catalog, nameOf(&read.Table))); err != nil {
				return nil, err
			}
		}
	}
	links, err := findLinks(catalog, newCharsets(), reads)
	for _, link := range links {
		if watch.add(link.parentName()); link.read < 0 && link.parent != nil {
			c.note("foreign key %s of %s can cascade on into a table in use, and is in a database that no connection names; "+
				"each time that it may have, that table is copied again. Add a connection for %s to avoid this",
				link.Constraint, nameOf(&link.child.Table), link.child.Database)
		}
	}
	return watch, c.keep(err)
}

func (c *checker) table(catalog *catalog, name statement.Name) error {
	quoted := quoteTable(name.Database, name.Table)
	// A grant on some columns hides the others from the catalog, but not from the log.
	switch err := c.conn.Exec("SELECT * FROM " + quoted + " LIMIT 0"); wire.Code(err) {
	case mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR:
		return c.conn.missingGrant("SELECT", quoted)
	}
	t, err := catalog.find(name)
	if err != nil {
		return err
	}
	if t == nil {
		return &connectors.SetupError{Cause: fmt.Sprintf("the MySQL server has no table %s", name), Remedy: "create it, or take it out of the topology"}
	}
	if len(t.Key) == 0 {
		c.note("table %s has no key, so it is copied in one read, which starts over if interrupted and needs a moment without writes to it", name)
	}
	return checkEngine(t)
}

func (c *checker) zone(zone *time.Location) error {
	name, offset, err := c.conn.timeZone()
	if err != nil {
		return err
	}
	if _, seconds := time.Now().In(zone).Zone(); time.Duration(seconds)*time.Second != offset {
		c.note("the server's time zone is %s and the topology's is %s, so TIMESTAMP values read differently in views than in the server's own sessions; "+
			"to make them agree, set timezone: %q", name, zone, name)
	}
	err = c.conn.enterZone(zone)
	if unknown, ok := errors.AsType[*connectors.SetupError](err); ok {
		c.note("verify will not work: %v", unknown)
	} else if err != nil {
		return err
	}
	return c.conn.Exec("SET " + ownSettings)
}
