# TRUNCATE
CREATE TABLE t (id INT PRIMARY KEY);
> read
INSERT INTO t VALUES (1), (2);
/* nightly */ TRUNCATE TABLE t;
INSERT INTO t VALUES (3);

# columns that are not read come, move, change and go
CREATE TABLE t (a INT, id INT PRIMARY KEY, b INT, n INT);
> read t:n
INSERT INTO t VALUES (1, 2, 3, 4);
ALTER TABLE t ADD c INT DEFAULT 9 FIRST, ADD d INT AFTER id;
UPDATE t SET n = 5, a = 6;
ALTER TABLE t MODIFY a INT AFTER n, CHANGE b `B b` BIGINT FIRST;
> restart
INSERT INTO t (id, n, a) VALUES (3, 7, 8);
ALTER TABLE t CHANGE c d INT, CHANGE d c TEXT AFTER a, ADD (e INT, f INT), ADD INDEX (n);
UPDATE t SET n = n + 1;
ALTER TABLE t DROP d, DROP COLUMN `b B`, COMMENT 'drop n';
DELETE FROM t WHERE id = 2;

# a semicolon and a comment after the last word
CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT);
> read
ALTER TABLE t ADD c INT DEFAULT 9 AFTER id; -- and so on;
INSERT INTO t (id, a, b) VALUES (1, 2, 3);

# an ALTER that is logged in two stages, and fails
> only mariadb
CREATE TABLE t (id INT PRIMARY KEY, n INT, unread INT);
INSERT INTO t VALUES (1, 2, 3), (2, 2, 3);
> read t:n
SET binlog_alter_two_phase = ON;
BEGIN NOT ATOMIC DECLARE CONTINUE HANDLER FOR SQLEXCEPTION DO 0; ALTER TABLE t MODIFY unread INT FIRST, ADD UNIQUE (unread); END;
INSERT INTO t (id, n, unread) VALUES (4, 5, 6);
> copies MODIFY unread

# two columns that are read change names
CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT);
INSERT INTO t VALUES (1, 2, 3);
> read
ALTER TABLE t CHANGE a b INT, CHANGE b a INT;
INSERT INTO t VALUES (4, 5, 6);
> copies CHANGE a b

# a column that is read is dropped and added
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1, 2);
> read
ALTER TABLE t DROP n, ADD n INT DEFAULT 7;
> copies DROP n

# a generated column's base is rounded
CREATE TABLE t (id INT PRIMARY KEY, base DECIMAL(5,2), g INT AS (base * 100) VIRTUAL);
INSERT INTO t (id, base) VALUES (1, 1.25);
> read t:g
ALTER TABLE t MODIFY base DECIMAL(5,1);
> copies MODIFY base

# a swap by an online schema tool
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1, 1), (2, 2);
> read t
CREATE TABLE _t_new LIKE t;
ALTER TABLE _t_new ADD extra INT FIRST;
CREATE TRIGGER copies AFTER INSERT ON t FOR EACH ROW REPLACE INTO _t_new (id, n) VALUES (NEW.id, NEW.n);
INSERT INTO t VALUES (3, 3);
INSERT IGNORE INTO _t_new (id, n) SELECT id, n FROM t WHERE id > 1;
RENAME TABLE t TO _t_old, _t_new TO t;
DROP TABLE _t_old;
INSERT INTO t VALUES (0, 4, 4);
> copies RENAME TABLE

# partitions
CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (5), PARTITION p1 VALUES LESS THAN (9));
CREATE TABLE other (id INT PRIMARY KEY);
INSERT INTO t VALUES (1), (6);
INSERT INTO other VALUES (7);
> read t
ALTER TABLE t ADD PARTITION (PARTITION p2 VALUES LESS THAN (20));
> restart
ALTER TABLE t DROP PARTITION p0;
> copies DROP PARTITION
ALTER TABLE t EXCHANGE PARTITION p1 WITH TABLE other;
> copies EXCHANGE PARTITION

# a column that is read gets another type, from another database
CREATE TABLE t (id INT PRIMARY KEY, n INT);
> read
USE mysql;
ALTER TABLE $DB.t MODIFY n INT UNSIGNED;
> stops MODIFY n INT UNSIGNED

# DROP TABLE
CREATE TABLE t (id INT PRIMARY KEY);
> read
DROP TABLE IF EXISTS missing, t;
> stops DROP TABLE

# DROP DATABASE
CREATE TABLE t (id INT PRIMARY KEY);
> read
DROP DATABASE $DB;
> stops DROP DATABASE

# DDL that was kept out of the log
CREATE TABLE t (id INT PRIMARY KEY, n INT);
> read
SET sql_log_bin = OFF;
ALTER TABLE t ADD extra INT FIRST;
SET sql_log_bin = ON;
INSERT INTO t VALUES (7, 1, 2);
> copies it has 3 columns
UPDATE t SET n = 3;
