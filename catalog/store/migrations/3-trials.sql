-- Counts, checksums and verdicts, and never a row. One of two datasets has no topology.
CREATE TABLE IF NOT EXISTS comparisons (id $id, topology $name, at $number, record $json, UNIQUE (topology, id), UNIQUE (at, id));
-- One is pending while it is watched, and while the alert of its failure is open. Each change of a row adds to turn.
CREATE TABLE IF NOT EXISTS canaries (id $id, topology $name, pending $number, turn $number, record $json, UNIQUE (topology, id), UNIQUE (pending, id));
