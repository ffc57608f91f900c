# integers keep their sign and range
CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, a INT UNSIGNED, b MEDIUMINT UNSIGNED, c SMALLINT UNSIGNED, d TINYINT UNSIGNED,
  e BIGINT, f INT, g MEDIUMINT, h SMALLINT, i TINYINT, z INT(6) ZEROFILL, y BOOL);
> read
INSERT INTO t VALUES
  (18446744073709551615, 4000000000, 16777215, 65535, 255, -9223372036854775808, -2147483648, -8388608, -32768, -128, 42, 1),
  (9223372036854775808, 0, 0, 0, 0, 9223372036854775807, 2147483647, 8388607, 32767, 127, 1234567, 0),
  (0, NULL, NULL, NULL, NULL, -1, -1, -1, -1, -1, NULL, NULL);

# decimals keep every digit
CREATE TABLE t (id INT PRIMARY KEY, a DECIMAL(36,18), b DECIMAL(65,30), c DECIMAL(65,0), d DECIMAL(9,9), e DECIMAL(1,0), f DECIMAL(19,0), z DECIMAL(6,2) ZEROFILL);
> read
INSERT INTO t VALUES (1, 0.000000421700000000, 0, 0, 0, 0, 0, 0),
  (2, 123456789012345678.000000000000000001, CONCAT(REPEAT('9', 35), '.', REPEAT('9', 30)), REPEAT('9', 65), 0.999999999, 9, 9223372036854775808, 1.5),
  (3, -123456789012345678.000000000000000001, CONCAT('-', REPEAT('9', 35), '.', REPEAT('9', 30)), CONCAT('-', REPEAT('9', 65)), -0.000000001, -9, -9223372036854775808, 9999.99),
  (4, -0.000000000000000001, -1, -18446744073709551616, -0.5, -0, -9223372036854775809, NULL),
  (5, 9.223372036854775807, 1e-30, -170141183460469231731687303715884105728, 0.1, 1, 9223372036854775807, NULL);

# floats are exact
CREATE TABLE t (id INT PRIMARY KEY, f FLOAT, d DOUBLE, a FLOAT(7,3), b DOUBLE(12,4), z FLOAT ZEROFILL);
> read
INSERT INTO t VALUES (1, 1.2345678, 0.1e0 + 0.2e0, 1234.567, -0.0001, 1.5), (2, 16777217, 1.7976931348623157e308, 0, 1, 0),
  (3, 3.4e38, 5e-324, NULL, NULL, NULL), (4, -1e-38, -1e15, -1, 99999999.9999, 1e20), (5, -0e0, -0e0, 0, 0, 0);

# zero and impossible dates stay as they are
SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+08:00';
CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP NOT NULL, dt DATETIME NOT NULL, d DATE, y YEAR,
  t1 TIMESTAMP(1) NULL, t3 TIMESTAMP(3) NULL, t6 TIMESTAMP(6) NULL, d2 DATETIME(2), d4 DATETIME(4), d5 DATETIME(5));
> read
INSERT INTO t VALUES (1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0),
  (2, '1970-01-01 08:00:01', '1970-01-01 00:00:00', '2024-02-31', 1901, '2024-01-31 08:00:00.9', '2024-02-29 01:02:03.456', '2038-01-19 11:14:07.999999',
    '9999-12-31 23:59:59.99', '0001-01-01 00:00:00.0001', '2024-00-00 00:00:00.00001'),
  (3, '2000-01-01', '0000-01-01 10:00:00', '9999-12-31', 2155, NULL, NULL, NULL, NULL, NULL, NULL);

# negative times keep their sign
CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, a TIME(6), b TIME, c TIME(1), d TIME(2), e TIME(3), f TIME(4));
> read
INSERT INTO t (a) VALUES ('-00:00:00.35'), ('-838:59:59'), ('838:59:59'), ('100:00:00'), ('-00:00:01.000001'), ('-12:34:56.789123'), ('00:00:00'), ('24:00:00.5');
UPDATE t SET b = a, c = a, d = a, e = a, f = a;

# bits are in order
CREATE TABLE t (id INT PRIMARY KEY, a BIT(16), b BIT(64), c BIT(1), d BIT(9));
> read
INSERT INTO t VALUES (1, 0x0A01, 0x8000000000000003, 1, 0x101), (2, 0x3132, 0xFFFFFFFFFFFFFFFF, 0, 0);

# enums and sets are labels
SET sql_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, e ENUM('new', 'a''b', 'c\\d', 'é,山', 'x\ny', '', 'n\0l', 'r\rt\t', '),(', '''', '2') CHARSET utf8mb4,
  s SET('', 'x', 'y z', '"', '\\', 'a', 'b', 'c', 'd', '山') CHARSET utf8mb4, l ENUM('é€', 'why?') CHARSET latin1, b ENUM('a', 'b') CHARSET binary);
> read
INSERT INTO t SELECT n, n, n * 93, n % 3, n % 3 FROM (SELECT a + b AS n FROM (SELECT 0 AS a UNION SELECT 4 UNION SELECT 8) fours,
  (SELECT 0 AS b UNION SELECT 1 UNION SELECT 2 UNION SELECT 3) ones) numbers;

# wide enums and sets
> only 8
SET group_concat_max_len = 10000;
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 300)
  SELECT CONCAT('CREATE TABLE t (id INT PRIMARY KEY, e ENUM(', GROUP_CONCAT('"e', n, '"'), '), s SET(', GROUP_CONCAT(IF(n <= 64, CONCAT('"s', n, '"'), NULL)), '))') INTO @ddl FROM numbers;
PREPARE ddl FROM @ddl;
EXECUTE ddl;
> read
INSERT INTO t VALUES (1, 'e300', 's1,s64'), (2, 'e1', '');

# JSON is spelled as MySQL prints it
> only 8
CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, j JSON, n INT);
INSERT INTO t (j) VALUES ('{"k":2e16,"m":3.0}');
> read
UPDATE t SET n = 2;
INSERT INTO t (j) VALUES ('null'), ('true'), ('""'), ('[]'), ('{}'), ('-1.5'), (NULL),
  ('[1e15, 1e14, 123456789012345678.0, 1e-5, 1e-15, 1e-16, -0.0, 1.5e300, 1234567890123456.7, 1.2345678901234567e-15, -1.2345678901234567e-7]'),
  ('[32767, 32768, -32769, 65536, 2147483648, -2147483649, 9223372036854775807, 18446744073709551615, -9223372036854775808]'),
  (_utf8mb4 '{"bb": {"": [false, null]}, "a": "\\u007f\\u0001\\u001f/\\b\\f\\n\\r\\t\\"\\\\<é😀\\u2028", "\\n": 1}'),
  (JSON_ARRAY(1.50, -0.001, 0.0, 12345678901234567890123456789.123456789, CAST(1 AS UNSIGNED), CAST(70000 AS UNSIGNED), CAST(5 AS DECIMAL(30,10)))),
  (JSON_ARRAY(DATE '2020-01-02', TIMESTAMP '2020-01-02 03:04:05.678', TIME '-01:02:03.5', TIME '838:59:59', x'ff00', b'101', x'', POINT(1, 2))),
  (JSON_ARRAY(REPEAT(x'41', 57), REPEAT(x'41', 58), REPEAT(x'41', 200))),
  (JSON_OBJECT('large', REPEAT('x', 70000), 'inline', 70000, 'small', JSON_ARRAY(1, 70000), 'yes', TRUE)),
  (JSON_ARRAY(REPEAT('y', 70000), -70000, -1, NULL));
UPDATE t SET j = JSON_REMOVE(JSON_SET(j, '$.large', 'short'), '$.inline') WHERE j->'$.yes';
INSERT INTO t (j) WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 900)
  SELECT JSON_ARRAY((RAND(n) - 0.5) * POW(10, n % 50 - 25), POW(10, n % 50 - 25), ROUND(RAND(n) * 1000) * POW(10, n % 40 - 20)) FROM numbers;
DELETE FROM t WHERE id = 1;

# plain JSON, and generated columns
CREATE TABLE t (id INT PRIMARY KEY, j JSON, g INT AS (id * 2) VIRTUAL, s INT AS (id + 1) STORED);
INSERT INTO t (id, j) VALUES (1, '{"k": 2e16, "m": 3.0}');
> read
INSERT INTO t (id, j) VALUES (2, '[1.5, 1e-7, "é", null, {"b": 1, "a": 100.0}]');
UPDATE t SET id = id + 10;

# strings, with and without padding
CREATE TABLE t (id INT PRIMARY KEY, c CHAR(4), w CHAR(255), v VARCHAR(5), l VARCHAR(300), b BINARY(4), vb VARBINARY(4), e CHAR(0),
  t1 TINYTEXT, t2 TEXT, t3 MEDIUMBLOB, t4 LONGTEXT, g GEOMETRY, p POINT) CHARSET utf8mb4;
> read
INSERT INTO t VALUES (1, 'a ', REPEAT('😀', 255), 'a  ', REPEAT('é', 300), x'6100', x'6100', '', ' ', REPEAT('x', 300), REPEAT(x'00ff', 40000), 'é',
    ST_GeomFromText('LINESTRING(0 0, 1 1)'), ST_GeomFromText('POINT(1 2)', 4326)),
  (2, '', 'a\t', '', '', '', '', NULL, '', '', '', '', NULL, NULL), (3, ' a\0', ' ', '\0', NULL, 'a   ', ' ', NULL, NULL, NULL, NULL, NULL, NULL, NULL);

# other character sets become UTF-8
SET sql_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) CHARSET gbk, b VARCHAR(9) CHARSET latin1, c CHAR(9) CHARSET ucs2, d TEXT CHARSET utf16, e CHAR(9) CHARSET utf16le,
  f CHAR(9) CHARSET utf32, g CHAR(9) CHARSET sjis, h TEXT CHARSET ujis, i VARCHAR(9) CHARSET cp1251, j VARCHAR(9) CHARSET ascii, k VARCHAR(9) CHARSET utf8mb3);
> read
INSERT INTO t VALUES (1, '山水', 'é€', 'é山 ', 'a😀 ', 'a😀 ', '😀é ', 'ｱ表\\ ', 'ｱ山é', 'Жa', 'abc', 'é山'),
  (2, x'a14041', x'81008d', x'd8000041', '', '', '', x'5c7e815f', x'8fa1a1', x'98', x'41', '');

# invisible and generated columns
> only 8
CREATE TABLE t (id INT INVISIBLE PRIMARY KEY, a INT, h INT INVISIBLE, g INT AS (a * 2) VIRTUAL, z INT,
  j JSON AS (JSON_ARRAY(a)) VIRTUAL, x TEXT AS (REPEAT('x', a)) VIRTUAL, s INT AS (z + 1) STORED, m JSON, KEY ((a + z)), KEY ((CAST(m AS UNSIGNED ARRAY))));
INSERT INTO t (id, a, h, z, m) VALUES (0, 1, 1, 1, '[1]'), (2, 1, 1, 1, '[2]');
> read
INSERT INTO t (id, a, h, z, m) VALUES (1, 4, 7, 9, '[1, 2]');
UPDATE t SET z = 3;
UPDATE t SET a = a + 1;
ALTER TABLE t ADD INDEX (z);
REPLACE INTO t (id, a) VALUES (2, 6);
INSERT INTO t (id, a) VALUES (2, 7) ON DUPLICATE KEY UPDATE a = 8;
DELETE FROM t WHERE id = 0;

# a generated invisible key
> only 8
SET sql_generate_invisible_primary_key = ON;
CREATE TABLE t (a INT);
INSERT INTO t VALUES (1), (1);
> read
INSERT INTO t VALUES (1);
UPDATE t SET a = 2 LIMIT 1;

# only some columns, in an order of their own
CREATE TABLE `odd ``name` (`a b` INT, `select` INT PRIMARY KEY);
CREATE TABLE t (a TEXT, b JSON, c DECIMAL(20,5), k2 INT, d TIME(3), k1 VARCHAR(5), e INT, PRIMARY KEY (k1, k2));
INSERT INTO t VALUES ('a', '1', 1, 1, '1:00', 'x', 1);
> read t:c,e
INSERT INTO t VALUES ('b', '[2]', 2, 2, NULL, 'y', 2);
UPDATE t SET a = 'unused';
UPDATE t SET e = NULL WHERE k2 = 1;

# names that need quoting
CREATE TABLE `odd ``name'` (`a?` INT, `sel``ect` INT PRIMARY KEY, `é` INT);
INSERT INTO `odd ``name'` VALUES (1, 2, 3);
> read
INSERT INTO `odd ``name'` VALUES (4, 5, 6);
