-- Each dataset has a row, in order of their ids. Its address is where its files lie, or else its location.
CREATE TABLE IF NOT EXISTS holdings (dataset $number PRIMARY KEY, address $name, watched_since $number, storage $json, UNIQUE (address, dataset));
CREATE TABLE IF NOT EXISTS logged_reads (dataset $number, reader $name, last_at $number, PRIMARY KEY (dataset, reader)) $clustered;
-- The spans of one path neither overlap nor touch.
CREATE TABLE IF NOT EXISTS log_coverage (path $name, from_at $number, to_at $number, PRIMARY KEY (path, from_at));
CREATE TABLE IF NOT EXISTS endpoint_only (connection $name PRIMARY KEY);

-- One that has ended is never due. Each change raises its revision.
CREATE TABLE IF NOT EXISTS retirements (id $id, revision $number, team $name, due_at $number, record $json, UNIQUE (due_at, id), UNIQUE (team, id));
-- The datasets of those that have not ended.
CREATE TABLE IF NOT EXISTS retired (dataset $number PRIMARY KEY, retirement $number, UNIQUE (retirement, dataset));
CREATE TABLE IF NOT EXISTS prices (id $number PRIMARY KEY, prices $json);
