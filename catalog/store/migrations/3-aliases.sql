-- A target is CONNECTION.TABLE as its server knows it. That name has a row too, once it has any other.
CREATE TABLE IF NOT EXISTS aliases (name $name PRIMARY KEY, target $name, state $name, author $name, at $number, UNIQUE (target, name));
-- Who has loaded a table under which of its names.
CREATE TABLE IF NOT EXISTS alias_readers (alias $name, name $name, team $name, agent $text, last_at $number, PRIMARY KEY (alias, name));
-- The current text of a topology that uses aliases, with their targets in their place.
CREATE TABLE IF NOT EXISTS resolved_texts (topology $name PRIMARY KEY, text $text);
