-- What `millrace copy` last reported, by the name of its destination.
CREATE TABLE IF NOT EXISTS copies (name $name PRIMARY KEY, progress $json);
