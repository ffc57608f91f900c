package statement

import (
	"strings"
	"testing"
)

var effects = map[string]Effect{
	"TRUNCATE t":                Empties,
	"truncate table `db` . `t`": Empties,
	"TRUNCATE other.t":          None,
	"TRUNCATE T":                None,
	"TRUNCATE tt":               None,
	"-- note\n# note\n/* TRUNCATE u */ TRUNCATE\tt":                            Empties,
	"/*!40000 DROP TABLE*/ /*!t*/":                                             Replaces,
	"DROP TABLE IF EXISTS a, db.t /* generated */":                             Replaces,
	"DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t":                             None,
	"DROP SCHEMA IF EXISTS db":                                                 Replaces,
	"DROP DATABASE t":                                                          None,
	"ALTER DATABASE db CHARACTER SET latin1":                                   None,
	"RENAME TABLE a TO b, c TO t":                                              Replaces,
	"RENAME TABLE a TO b, t TO other.c":                                        Replaces,
	"RENAME USER t TO u":                                                       None,
	"ALTER TABLE u ADD t INT, COMMENT 'a\\', t'":                               None,
	"ALTER TABLE t ADD INDEX (a, b), LOCK=NONE":                                Defines,
	"ALTER TABLE t ADD INDEX (a), DROP b":                                      Defines,
	"ALTER TABLE t ADD UNIQUE (a)":                                             Defines,
	"ALTER TABLE t ADD c DECIMAL(9,2), DROP KEY k":                             Defines,
	"ALTER TABLE t ADD c INT AFTER b":                                          Defines,
	"ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES p (a)":                       Defines,
	"ALTER TABLE t TRUNCATE PARTITION p0":                                      Rewrites,
	"ALTER TABLE t ALGORITHM=COPY, DISCARD TABLESPACE":                         Rewrites,
	"ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE db.t":                      Replaces,
	"CREATE FULLTEXT INDEX i ON t (a)":                                         Defines,
	"CREATE UNIQUE INDEX t ON u (a)":                                           None,
	"DROP INDEX `PRIMARY` ON t":                                                Defines,
	"CREATE TABLE u LIKE t":                                                    None,
	"CREATE TABLE u AS SELECT f()":                                             Writes,
	"CREATE DEFINER=`table`@`%` PROCEDURE p() TRUNCATE t":                      None,
	"CREATE OR REPLACE ALGORITHM=MERGE VIEW v AS TABLE t":                      None,
	"GRANT ALL ON t TO u":                                                      None,
	"UPDATE u SET n = 1":                                                       Writes,
	"SOMETHING NEW `t`":                                                        Replaces,
	"ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES p (a) ON DELETE SET NULL":    Rewrites,
	"ALTER TABLE t ADD PARTITION (PARTITION p9 VALUES LESS THAN (9))":          Defines,
	"ALTER TABLE t REORGANIZE PARTITION a, b INTO (PARTITION c VALUES IN (1))": Defines,
	"ALTER TABLE t DROP PARTITION a, b":                                        Rewrites,
	"ALTER TABLE t ENGINE = InnoDB":                                            Defines,
	"ALTER TABLE t CONVERT TO CHARACTER SET latin1":                            Rewrites,
	"ALTER TABLE u ADD c INT, RENAME TO t":                                     Replaces,
	"ALTER TABLE t SOMETHING NEW":                                              Replaces,
	"ALTER IGNORE TABLE t ADD UNIQUE (a)":                                      Rewrites,
	"CREATE OR REPLACE TABLE t (a INT)":                                        Replaces,
	"CREATE TABLE IF NOT EXISTS t (a INT)":                                     Defines,
	"SET STATEMENT max_statement_time = 1 FOR TRUNCATE t":                      Empties,
	"/*M!100100 TRUNCATE t */":                                                 Empties,
	"SOMETHING NEW u":                                                          None,
	"DROP SOMETHING NEW t":                                                     Replaces,
}

var table = Name{"db", "t"}

func TestEffects(t *testing.T) {
	for text, want := range effects {
		if got := Analyse(&Logged{Text: text, Database: "db", UTF8: true}).On(table, false); got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestSessionDecidesMeaning(t *testing.T) {
	for _, test := range []struct {
		logged   Logged
		table    Name
		foldCase bool
		want     Effect
	}{
		{Logged{Text: "TRUNCATE t", Database: "other"}, table, false, None},
		{Logged{Text: "TRUNCATE DB.T"}, table, true, Empties},
		{Logged{Text: `TRUNCATE "db"."a""\"`, ANSIQuotes: true}, Name{"db", `a"\`}, false, Empties},
		{Logged{Text: `ALTER TABLE db.t ADD INDEX (a) COMMENT '\', DROP PRIMARY KEY`, NoBackslashEscapes: true}, table, false, Rewrites},
		{Logged{Text: "TRUNCATE db.caf\xe9"}, Name{"db", "café"}, false, Empties},
		{Logged{Text: "TRUNCATE db.caf\xe9"}, table, false, None},
		{Logged{Text: "DELETE FROM u", Database: "db", Accessed: []string{"other"}}, table, false, None},
		{Logged{Text: "DELETE FROM u", Database: "other", Accessed: []string{"other", "db"}}, table, false, Writes},
	} {
		if got := Analyse(&test.logged).On(test.table, test.foldCase); got != test.want {
			t.Errorf("%+v: got %d, want %d", test.logged, got, test.want)
		}
	}
}

// The MySQL source's tests compare generated statements with the server's own answer.
func TestReshape(t *testing.T) {
	for actions, want := range map[string]string{
		"ADD d INT": "a b c d",
		"ADD `first` INT FIRST, ADD d INT AFTER first":      "first d a b c",
		"ADD (d DECIMAL(9,2), KEY (a), e INT)":              "a b c d e",
		"RENAME COLUMN a TO b, RENAME COLUMN B TO a":        "b a c",
		"DROP a, ADD a INT":                                 "b c a",
		"CHANGE COLUMN a z INT AFTER c, MODIFY c INT FIRST": "c b z",
		"ADD COLUMN IF NOT EXISTS a INT, DROP IF EXISTS z":  "a b c",
		"DROP z":            "",
		"ADD a INT":         "",
		"ADD d INT AFTER z": "",
	} {
		if got := Analyse(&Logged{Text: "ALTER TABLE t " + actions}).Reshape([]string{"a", "b", "c"}); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", actions, got, want)
		}
	}
}

func TestExcerpt(t *testing.T) {
	logged := Logged{Text: "/* x */ UPDATE `t`\n  SET a='it''s', b=\"\\\"\"" + strings.Repeat(", c=1", 999)}
	if got := logged.Excerpt(); !strings.HasPrefix(got, "UPDATE `t` SET a='...', b='...', c=1") || len(got) > 320 {
		t.Errorf("got %s", got)
	}
}

func FuzzAnalyse(f *testing.F) {
	for text := range effects {
		f.Add(text)
	}
	f.Fuzz(func(_ *testing.T, text string) {
		logged := Logged{Text: text}
		Analyse(&logged).On(table, true)
		Analyse(&logged).Reshape([]string{"a", "b"})
		logged.Excerpt()
	})
}
