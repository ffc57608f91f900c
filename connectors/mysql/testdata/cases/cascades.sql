# a cascade that fires
CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, CONSTRAINT line_order FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders VALUES (1);
INSERT INTO line VALUES (1, 1), (2, 1);
> read line
DELETE FROM orders WHERE id = 1;

# an update that cascades through a composite text key
> only unlogged-cascades
CREATE TABLE parent (a INT, b VARCHAR(5) CHARSET latin1, PRIMARY KEY (b, a));
CREATE TABLE child (id INT PRIMARY KEY, x INT, y CHAR(9) CHARSET latin1, CONSTRAINT moved FOREIGN KEY (y, x) REFERENCES parent (B, A) ON UPDATE CASCADE);
INSERT INTO parent VALUES (1, 'é');
INSERT INTO child VALUES (1, 1, 'é');
> read
UPDATE parent SET a = 2;

# changes that set off nothing
CREATE TABLE country (id INT PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INT PRIMARY KEY, country_id INT, note TEXT, FOREIGN KEY (country_id) REFERENCES country (id) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE);
INSERT INTO country VALUES (1, 'a');
INSERT INTO orders VALUES (1, 1, ''), (2, 1, ''), (3, 1, ''), (4, 1, '');
INSERT INTO line VALUES (1, 1), (2, 2), (4, 4);
> read line
UPDATE orders SET note = 'ordinary';
UPDATE orders SET id = 30 WHERE id = 3;
UPDATE country SET id = 2;
DELETE FROM country;
BEGIN;
DELETE FROM line WHERE order_id = 1;
DELETE FROM orders WHERE id = 1;
INSERT INTO orders VALUES (1, NULL, '');
INSERT INTO line VALUES (1, 1);
COMMIT;
ALTER TABLE orders ADD extra INT;
ALTER TABLE country ADD extra INT FIRST;
> restart
SET foreign_key_checks = OFF;
DELETE FROM orders WHERE id = 4;

# a row that refers to itself
CREATE TABLE t (id INT PRIMARY KEY, parent INT, CONSTRAINT tree FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE);
INSERT INTO t VALUES (1, 1), (2, NULL), (3, 2);
> read
DELETE FROM t WHERE id = 1;
> copies
DELETE FROM t WHERE id = 2;

# a cascade through a table that is not read, from another database
> only unlogged-cascades
CREATE DATABASE $DB_other;
CREATE TABLE $DB_other.customer (id INT PRIMARY KEY, name TEXT);
CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, CONSTRAINT order_customer FOREIGN KEY (customer_id) REFERENCES $DB_other.customer (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE SET NULL);
INSERT INTO $DB_other.customer VALUES (1, '');
INSERT INTO orders VALUES (1, 1);
INSERT INTO line VALUES (1, 1);
> read line
UPDATE $DB_other.customer SET id = 2;
INSERT INTO line VALUES (2, 1);
DELETE FROM $DB_other.customer;
> copies order_customer

# DDL that moves a watched parent's columns
CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, CONSTRAINT line_order FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
> read line
INSERT INTO orders VALUES (1), (2);
INSERT INTO line VALUES (1, 1), (2, 2);
ALTER TABLE orders ADD extra INT DEFAULT 2 FIRST;
DELETE FROM orders WHERE id = 1;

# a chain of keys that are updated
> only unlogged-cascades
CREATE TABLE a (id INT PRIMARY KEY);
CREATE TABLE b (a INT, n INT, PRIMARY KEY (a, n), FOREIGN KEY (a) REFERENCES a (id) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE c (a INT, n INT, FOREIGN KEY (a, n) REFERENCES b (a, n) ON UPDATE CASCADE ON DELETE SET NULL);
INSERT INTO a VALUES (1), (2);
INSERT INTO b VALUES (1, 1), (1, 2), (2, 1);
INSERT INTO c VALUES (1, 1), (1, 1), (1, 2), (2, 1);
> read b c
UPDATE a SET id = 3 WHERE id = 1;
DELETE FROM a WHERE id = 2;

# a foreign key that comes and goes
CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT);
INSERT INTO orders VALUES (1), (2);
INSERT INTO line VALUES (1, 1), (2, 2);
> read line
ALTER TABLE line ADD CONSTRAINT brief FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE;
DELETE FROM orders WHERE id = 1;
ALTER TABLE line DROP FOREIGN KEY brief;
DELETE FROM orders WHERE id = 2;
> copies

# a parent that is missing for a while
CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders VALUES (1), (2);
INSERT INTO line VALUES (1, 1), (2, 2);
> read line
SET foreign_key_checks = OFF;
DROP TABLE orders;
> copies
CREATE TABLE orders (extra INT, id INT PRIMARY KEY);
INSERT INTO orders VALUES (2, 1), (1, 2);
SET foreign_key_checks = ON;
> copies
DELETE FROM orders WHERE id = 1;

# a parent that cascades under another name
CREATE TABLE orders (id INT PRIMARY KEY);
CREATE TABLE line (id INT PRIMARY KEY, order_id INT, FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
INSERT INTO orders VALUES (1), (2);
INSERT INTO line VALUES (1, 1), (2, 2);
> read line
RENAME TABLE orders TO aside;
DELETE FROM aside WHERE id = 1;
RENAME TABLE aside TO orders;
> copies
