# a table without a key
CREATE TABLE t (a INT, b INT);
INSERT INTO t VALUES (1, 1), (1, 1), (2, 2);
> read
UPDATE t SET b = 5 WHERE a = 1 LIMIT 1;
> restart
INSERT INTO t VALUES (2, 2);
DELETE FROM t WHERE a = 2 LIMIT 1;

# an update of the primary key
CREATE TABLE t (id INT PRIMARY KEY, v CHAR(1));
INSERT INTO t VALUES (1, 'p'), (2, 'q');
> read
UPDATE t SET id = id + 1 ORDER BY id DESC;

# savepoints
CREATE TABLE t (id INT PRIMARY KEY);
> read
BEGIN;
INSERT INTO t VALUES (1);
SAVEPOINT s;
INSERT INTO t VALUES (2);
ROLLBACK TO s;
INSERT INTO t VALUES (3);
COMMIT;

# rollbacks beside a table that cannot roll back
> only no-gtid
CREATE TABLE t (id INT PRIMARY KEY);
CREATE TABLE notes (id INT) ENGINE = MyISAM;
> read t
BEGIN;
INSERT INTO t VALUES (1);
SAVEPOINT s;
INSERT INTO t VALUES (2);
INSERT INTO notes VALUES (1);
ROLLBACK TO s;
COMMIT;
BEGIN;
INSERT INTO t VALUES (3);
INSERT INTO notes VALUES (2);
ROLLBACK;

# earlier shapes of the table in the same log file
CREATE TABLE t (id INT PRIMARY KEY, old TEXT);
INSERT INTO t VALUES (1, 'a');
DROP TABLE t;
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (2);
ALTER TABLE t ADD n INT FIRST;
> read
INSERT INTO t VALUES (3, 3);

# rotation, compression and logged statement text
> only 8
CREATE TABLE t (id INT PRIMARY KEY, v TEXT);
> read
SET binlog_transaction_compression = ON, binlog_rows_query_log_events = ON;
INSERT INTO t WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 900) SELECT n, REPEAT(n, 400) FROM numbers;
FLUSH BINARY LOGS;
> restart
UPDATE t SET v = 'short' WHERE id > 2;
FLUSH BINARY LOGS;
DELETE FROM t WHERE id = 1;

# MariaDB's compression and logged statement text
> only mariadb
CREATE TABLE t (id INT PRIMARY KEY, v TEXT, UNIQUE (v));
> read
SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10, binlog_annotate_row_events = ON;
INSERT INTO t SELECT seq, REPEAT(seq, 400) FROM seq_1_to_900;
FLUSH BINARY LOGS;
> restart
ALTER TABLE t ADD extra INT;
UPDATE t SET v = id WHERE id > 2;
SET gtid_domain_id = 7;
DELETE FROM t WHERE id = 1;
SET GLOBAL log_bin_compress = OFF;

# tagged GTIDs
> only gtid 8.4
CREATE TABLE t (id INT PRIMARY KEY);
> read
SET gtid_next = 'AUTOMATIC:nightly';
INSERT INTO t VALUES (1);
INSERT INTO t VALUES (2);
> restart
INSERT INTO t VALUES (3);

# statements that leave the table alone
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1, 1);
CREATE DATABASE $DB_other;
> read t
CREATE TABLE u (t INT PRIMARY KEY, FOREIGN KEY (t) REFERENCES t (id));
CREATE TABLE $DB_other.t LIKE t;
CREATE TABLE copied LIKE t;
CREATE TABLE IF NOT EXISTS t (other INT);
ALTER TABLE u ADD note TEXT COMMENT 'drop table t';
TRUNCATE $DB_other.t;
RENAME TABLE u TO v;
CREATE INDEX by_n ON t (n);
ANALYZE TABLE t;
OPTIMIZE TABLE t;
CREATE USER $DB IDENTIFIED BY 'hunter2';
GRANT SELECT ON t TO $DB;
DROP USER $DB;
CREATE VIEW w AS SELECT * FROM t;
CREATE TRIGGER doubled BEFORE INSERT ON t FOR EACH ROW SET NEW.n = NEW.n * 2;
CREATE PROCEDURE wipe() TRUNCATE TABLE t;
CREATE EVENT later ON SCHEDULE EVERY 1 YEAR DISABLE DO DROP TABLE t;
FLUSH TABLES t;
INSERT INTO t VALUES (2, 2);
DROP TRIGGER doubled;
DROP VIEW w;
DROP TABLE v, copied;
DROP DATABASE $DB_other;

# statements and partial rows in another database
> only mysql
CREATE TABLE t (id INT PRIMARY KEY, n INT);
CREATE DATABASE $DB_other;
CREATE TABLE $DB_other.t LIKE t;
> read t
USE $DB_other;
SET binlog_format = STATEMENT;
INSERT INTO t VALUES (9, 9);
SET binlog_format = ROW, binlog_row_image = MINIMAL;
UPDATE t SET n = 8;
DROP TABLE t;

# CREATE TABLE with rows
> only 8
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
> read
CREATE TABLE u SELECT * FROM t;
INSERT INTO t VALUES (2);

# XA elsewhere, and XA in one phase
CREATE TABLE t (id INT PRIMARY KEY);
CREATE TABLE u (id INT PRIMARY KEY);
> read t
XA START '$DB';
INSERT INTO u VALUES (1);
XA END '$DB';
XA PREPARE '$DB';
> restart
XA COMMIT '$DB';
XA START '$DB';
INSERT INTO t VALUES (1);
XA END '$DB';
XA COMMIT '$DB' ONE PHASE;
