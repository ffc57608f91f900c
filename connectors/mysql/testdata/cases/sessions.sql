# a minimal row image
CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT);
INSERT INTO t VALUES (1, 5, 6);
> read
SET binlog_row_image = MINIMAL;
BEGIN;
INSERT INTO t VALUES (2, 2, 2);
UPDATE t SET a = 7;
COMMIT;
> copies binlog_row_image

# a minimal row image that sets a zero
CREATE TABLE t (id INT PRIMARY KEY, a TINYINT);
INSERT INTO t VALUES (1, 5);
> read
SET binlog_row_image = MINIMAL;
UPDATE t SET a = 0;
> copies binlog_row_image

# partial row images that have all that is read
CREATE TABLE t (id INT PRIMARY KEY, a INT, unread INT, b TEXT);
INSERT INTO t VALUES (1, 5, 6, 'x');
> read t:a
SET binlog_row_image = NOBLOB;
UPDATE t SET a = 7;
SET binlog_row_image = MINIMAL;
UPDATE t SET unread = 8;

# a row image without blobs
CREATE TABLE t (id INT PRIMARY KEY, a INT, b TEXT);
INSERT INTO t VALUES (1, 5, 'x');
> read
SET binlog_row_image = NOBLOB;
UPDATE t SET a = 7;
> copies binlog_row_image

# a partial JSON update
> only 8
CREATE TABLE t (id INT PRIMARY KEY, n INT, unread JSON, j JSON);
INSERT INTO t SELECT 1, 1, j, j FROM (SELECT JSON_OBJECT('a', 1, 'b', REPEAT('x', 100)) AS j) one;
> read t:n,j
SET binlog_row_value_options = PARTIAL_JSON;
UPDATE t SET n = 2, unread = JSON_SET(unread, '$.a', 2);
> restart
UPDATE t SET j = JSON_SET(j, '$.a', 2);
> copies binlog_row_value_options

# a write logged as a statement
CREATE TABLE t (id INT PRIMARY KEY, secret TEXT);
> read
SET binlog_format = STATEMENT;
INSERT INTO t VALUES (1, 'hunter2');
> copies INSERT INTO t VALUES (1, '...') | binlog_format=ROW

# a statement after much of a transaction has been emitted
CREATE TABLE t (id INT PRIMARY KEY, v CHAR(36));
CREATE TABLE n (n INT);
INSERT INTO n VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
> read t
SET binlog_format = MIXED;
BEGIN;
INSERT INTO t SELECT a.n * 1000 + b.n * 100 + c.n * 10 + d.n, UUID() FROM n a, n b, n c, n d;
DELETE FROM t WHERE id > 5;
COMMIT;
> copies DELETE FROM t

# a statement whose trigger writes
CREATE TABLE t (id INT PRIMARY KEY);
CREATE DATABASE $DB_other;
CREATE TABLE $DB_other.u (id INT);
CREATE TRIGGER $DB_other.copies AFTER INSERT ON $DB_other.u FOR EACH ROW INSERT INTO $DB.t VALUES (NEW.id);
> read
USE $DB_other;
SET binlog_format = STATEMENT;
INSERT INTO u VALUES (1);
> copies INSERT INTO u | trigger

# a statement whose function writes
CREATE TABLE t (id INT PRIMARY KEY);
CREATE DATABASE $DB_other;
CREATE FUNCTION $DB_other.adds() RETURNS INT DETERMINISTIC BEGIN INSERT INTO $DB.t VALUES (1); RETURN 1; END;
> read
USE $DB_other;
SET binlog_format = STATEMENT;
DO adds();
> copies adds | binlog_format=ROW

# XA in two phases
CREATE TABLE t (id INT PRIMARY KEY);
> read
XA START '$DB';
INSERT INTO t VALUES (1);
XA END '$DB';
XA PREPARE '$DB';
> restart
XA ROLLBACK '$DB';
XA START '$DB';
INSERT INTO t VALUES (2);
XA END '$DB';
XA PREPARE '$DB';
> restart
XA COMMIT '$DB';

# XA that is too large to hold back
CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB);
> read t:id
XA START '$DB';
INSERT INTO t VALUES (1, REPEAT('x', 3500000));
INSERT INTO t SELECT id + 1, v FROM t;
INSERT INTO t SELECT id + 2, v FROM t;
INSERT INTO t SELECT id + 4, v FROM t LIMIT 1;
XA END '$DB';
XA PREPARE '$DB';
XA COMMIT '$DB';
> copies held back

# XA that was prepared before the snapshot
CREATE TABLE t (id INT PRIMARY KEY);
XA START '$DB';
INSERT INTO t VALUES (1);
XA END '$DB';
XA PREPARE '$DB';
> read
XA COMMIT '$DB';
> copies prepared before the snapshot
