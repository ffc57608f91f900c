-- Times are milliseconds since 1970. Indexes are written as UNIQUE, the one form that both databases take in a CREATE TABLE.

-- Its one row is the writers' lock, and counts changes of definitions.
CREATE TABLE IF NOT EXISTS catalog (id $number PRIMARY KEY, revision $number);
INSERT $ignore INTO catalog VALUES (1, 0);

CREATE TABLE IF NOT EXISTS teams (name $name PRIMARY KEY, notify $json);
CREATE TABLE IF NOT EXISTS tokens (name $name PRIMARY KEY, team $name, role $name, digest $name UNIQUE, created_at $number);
-- A session has a token, and a ticket a request.
CREATE TABLE IF NOT EXISTS passes (digest $name PRIMARY KEY, token $name, request $text, expires_at $number);
CREATE TABLE IF NOT EXISTS grants (connection $name, team $name, access $name, PRIMARY KEY (connection, team));
CREATE TABLE IF NOT EXISTS audit (id $id, at $number, actor $name, action $name, object $name, detail $text, UNIQUE (object, id));

CREATE TABLE IF NOT EXISTS versions (
  kind $name, name $name, version $number, owner $name, text $text, needs $json, removed $number, author $name, at $number, note $text,
  PRIMARY KEY (kind, name, version)
);
CREATE TABLE IF NOT EXISTS definitions (kind $name, name $name, version $number, PRIMARY KEY (kind, name));
CREATE TABLE IF NOT EXISTS uses (connection $name, topology $name, PRIMARY KEY (connection, topology), UNIQUE (topology, connection));

-- One that only a running topology declares has version 0.
CREATE TABLE IF NOT EXISTS connections (
  name $name PRIMARY KEY, type $name, address $text, version $number, owner $name, discovered_at $number, error $text, due_at $number
);
CREATE TABLE IF NOT EXISTS datasets (
  id $id, name $name UNIQUE, place $name UNIQUE, connection $name, gone $number, record $json, UNIQUE (connection, gone, id)
);
CREATE TABLE IF NOT EXISTS schema_versions (dataset $number, version $number, at $number, shape $json, PRIMARY KEY (dataset, version));
CREATE TABLE IF NOT EXISTS terms (class $number, term $name, dataset $number, PRIMARY KEY (class, term, dataset), UNIQUE (dataset, term)) $clustered;
CREATE TABLE IF NOT EXISTS readers (dataset $number, name $name, team $name, agent $text, loads $number, last_at $number, PRIMARY KEY (dataset, name));
-- A topology has no namespace.
CREATE TABLE IF NOT EXISTS edges (
  id $id, namespace $name, job $name, part $name, owner $name, source $number, target $number, links $json,
  UNIQUE (namespace, job, id), UNIQUE (source, id), UNIQUE (target, id)
);

CREATE TABLE IF NOT EXISTS topologies (
  name $name PRIMARY KEY, owner $name, severity $number, slack $number, due_at $number, summary $json, record $json,
  UNIQUE (severity, slack, name), UNIQUE (due_at, name)
);
CREATE TABLE IF NOT EXISTS flows (topology $name PRIMARY KEY, policies $number, flow $json);
CREATE TABLE IF NOT EXISTS moments (topology $name, at $number, parts $json, PRIMARY KEY (topology, at)) $clustered;

CREATE TABLE IF NOT EXISTS alerts (
  id $id, topology $name, name $name, part $name, owner $name, summary $text, findings $json,
  since $number, clear_since $number, resolved_at $number, acked_by $name,
  UNIQUE (topology, resolved_at, id), UNIQUE (resolved_at, id)
);
CREATE TABLE IF NOT EXISTS deliveries (
  id $id, alert $number, notify $json, told $number, failures $number, error $text, due_at $number, leased_until $number,
  UNIQUE (alert, id), UNIQUE (due_at, id)
);
CREATE TABLE IF NOT EXISTS silences (id $id, topology $name, alert $name, ends_at $number, reason $text, author $name, UNIQUE (topology, id));
