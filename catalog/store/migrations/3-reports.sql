-- What each topology's flow says of its reports, so that they can be listed. The name is TOPOLOGY/REPORT. Their rows stay with the workers.
CREATE TABLE IF NOT EXISTS reports (name $name PRIMARY KEY, topology $name, record $json, UNIQUE (topology, name));
