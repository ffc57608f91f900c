package mysql

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/mysql/wire"
)

// session is a connection, with what does not change while it lasts.
type session struct {
	*wire.Conn
	version
	// server is MySQL's UUID. MariaDB has none, so there it is the server's id, host and port.
	server string
	// account is who the server takes us for, as GRANT names it.
	account  string
	foldCase bool
}

type version struct {
	maria   bool
	numbers [3]int
}

func parseVersion(text string) (v version, err error) {
	oldest := []int{5, 7}
	if v.maria = strings.Contains(text, "MariaDB"); v.maria {
		// Before 11 it poses as 5.5.5, for the sake of old replicas.
		text, oldest = strings.TrimPrefix(text, "5.5.5-"), []int{10, 5}
	}
	_, _ = fmt.Sscanf(text, "%d.%d.%d", &v.numbers[0], &v.numbers[1], &v.numbers[2]) // What is missing stays 0.
	if slices.Compare(v.numbers[:], oldest) < 0 {
		return v, &connectors.SetupError{Cause: "the server's version is " + text, Remedy: "use MySQL 5.7 or MariaDB 10.5, or a later one"}
	}
	return v, nil
}

// isMySQL reports whether the server is MySQL of at least that version.
func (v version) isMySQL(least ...int) bool {
	return !v.maria && slices.Compare(v.numbers[:], least) >= 0
}

// howToSet is the remedy for a global variable.
func (v version) howToSet(name, value string) string {
	if v.isMySQL(8) {
		return fmt.Sprintf("run SET PERSIST %s = %s", name, value)
	}
	return fmt.Sprintf("run SET GLOBAL %s = %s, put that in its configuration too", name, value)
}

// ownSettings are those that Query replaces. The mode lets any stored date be named in a key range.
const ownSettings = "time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'"

// fixedSettings keep the server's defaults from changing what is read. MariaDB skips MySQL's versioned comments.
const fixedSettings = "SET NAMES utf8mb4 /*!80000 COLLATE utf8mb4_0900_ai_ci */, " + ownSettings +
	", autocommit = 1, completion_type = 'NO_CHAIN', net_write_timeout = 3600, sql_select_limit = 18446744073709551615, sql_big_selects = 1" +
	", sql_auto_is_null = 0, sql_quote_show_create = 1, div_precision_increment = 4, default_week_format = 0, lc_time_names = 'en_US'" +
	" /*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */ /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */"

func (c *session) start() (err error) {
	if c.version, err = parseVersion(c.Version()); err != nil {
		return err
	}
	for _, setting := range []string{fixedSettings, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"} {
		if err := c.Exec(setting); err != nil {
			return err
		}
	}
	identity := "@@server_uuid"
	if c.maria {
		identity = "CONCAT(@@server_id, '@', @@hostname, ':', @@port)"
	}
	facts, err := c.Row("SELECT " + identity + ", CURRENT_USER(), @@lower_case_table_names")
	if err != nil {
		return err
	}
	at := strings.LastIndex(facts[1], "@")
	c.server, c.foldCase = facts[0], facts[2] != "0"
	c.account = quoteText(facts[1][:max(at, 0)]) + "@" + quoteText(facts[1][at+1:])
	return nil
}

// variables returns those of some global VARIABLES or STATUS that the server has.
func (c *session) variables(kind string, names ...string) (map[string]string, error) {
	rows, err := c.Texts("SHOW GLOBAL " + kind + " WHERE variable_name IN ('" + strings.Join(names, "', '") + "')")
	shown := map[string]string{}
	for _, variable := range rows {
		shown[strings.ToLower(variable[0])] = variable[1]
	}
	return shown, err
}
