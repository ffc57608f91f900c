"""Run statements in one local Spark, and print each one's rows or error as JSON.

It takes a JSON object with `settings` and `statements`.
"""

import json
import os
import sys

from pyspark.sql import SparkSession

given = json.load(sys.stdin)
# Java inherits the standard output, and may log there.
results = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
os.environ.update(JAVA_HOME=given["java"], SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
spark = SparkSession.builder.config(map=given["settings"]).getOrCreate()


def run(statement: str) -> dict[str, object]:
    try:
        rows = spark.sql(statement).collect()
    except Exception as error:
        return {"error": str(error)[:4000]}
    return {"rows": [["NULL" if value is None else str(value) for value in row] for row in rows]}


with results:
    json.dump([run(statement) for statement in given["statements"]], results)
spark.stop()
