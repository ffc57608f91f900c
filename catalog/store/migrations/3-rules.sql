-- The kinds that users define, and what they push into those and into the kind person.
CREATE TABLE IF NOT EXISTS resource_kinds (name $name PRIMARY KEY, definition $json);
CREATE TABLE IF NOT EXISTS resources (kind $name, name $name, owner $name, features $json, PRIMARY KEY (kind, name));
-- A version without text stands for the shipped rule of that name or, if there is none, for a removal.
CREATE TABLE IF NOT EXISTS rule_versions (
  name $name, version $number, text $text, mode $name, params $json, webhook $text, author $name, at $number, note $text, PRIMARY KEY (name, version)
);
-- Its one row is the lease, and has the report of the last patrol.
CREATE TABLE IF NOT EXISTS patrols (id $number PRIMARY KEY, due_at $number, holder $name, leased_until $number, report $json);
CREATE TABLE IF NOT EXISTS findings (
  id $id, rule $name, kind $name, resource $name, owner $name, team $name, state $name, severity $name, account $json,
  opened_at $number, resolved_at $number, resolution $text, told $number, reported $number, disputed_at $number, dispute $json, outcome $json,
  UNIQUE (resolved_at, kind, resource, id), UNIQUE (resolved_at, id), UNIQUE (team, resolved_at, id), UNIQUE (rule, resolved_at, id)
);
-- Messages on their way: to an owner, to a lead or, with a finding, to another system.
CREATE TABLE IF NOT EXISTS notices (
  id $id, finding $number, place $json, message $json, at $number, failures $number, error $text, due_at $number, UNIQUE (due_at, id), UNIQUE (finding, id)
);
-- The digest of each secret with which another system may tell a finding's outcome.
CREATE TABLE IF NOT EXISTS callbacks (digest $name PRIMARY KEY, finding $number, attempt $number, UNIQUE (finding, digest));
CREATE TABLE IF NOT EXISTS digests (team $name PRIMARY KEY, at $number);
CREATE TABLE IF NOT EXISTS standings (team $name PRIMARY KEY, standing $json);
CREATE TABLE IF NOT EXISTS quality_bar (id $number PRIMARY KEY, bar $json);
-- The dataset may hold personal data. A name that ends in * stands for all that start so.
CREATE TABLE IF NOT EXISTS clearances (dataset $name PRIMARY KEY, reason $text, author $name, at $number);
