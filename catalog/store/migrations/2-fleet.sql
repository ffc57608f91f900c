-- A limit of 0 is none.
CREATE TABLE IF NOT EXISTS quotas (team $name PRIMARY KEY, memory $number, tasks $number);
-- What an applied topology asks of a fleet: its tasks, and the memory of each or 0. One without a row has one task.
CREATE TABLE IF NOT EXISTS placements (topology $name PRIMARY KEY, tasks $number, memory $number);
-- A fleet's workers, so that one without a task is known too. The team is that of its token.
CREATE TABLE IF NOT EXISTS workers (name $name, role $name, team $name, due_at $number, worker $json, PRIMARY KEY (name, role, team));
