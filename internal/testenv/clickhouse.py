"""Run a JSON list of statements in ClickHouse, and print each one's rows or error as JSON."""

import json
import os
import sys
import tempfile

import chdb

# It reads local tables only under the folder that it starts in.
os.chdir(tempfile.gettempdir())
connection = chdb.connect(":memory:")


def run(statement: str) -> dict[str, object]:
    try:
        lines = connection.query(statement, "JSONCompactEachRow").bytes().splitlines()
    except Exception as error:
        return {"error": str(error)[:4000]}
    return {"rows": [["NULL" if value is None else str(value) for value in json.loads(line)] for line in lines]}


json.dump([run(statement) for statement in json.load(sys.stdin)], sys.stdout)
connection.close()
