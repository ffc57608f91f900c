"""Answer a JSON list of questions about tables, each with its rows as text or its error."""

import json
import sys

import pyarrow as pa
from pyiceberg.catalog import load_catalog


def spell(column: pa.ChunkedArray) -> list[str]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    elif pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    values = [value.encode() if isinstance(value, str) else value for value in column.to_pylist()]
    return ["NULL" if v is None else v.hex() if isinstance(v, bytes) else str(v) for v in values]


def answer(question: dict) -> dict[str, object]:
    try:
        table = load_catalog("millrace", **question["catalog"]).load_table(question["table"])
        scan = table.scan(row_filter=question["where"])
        if question["counts"]:
            return {"rows": [[str(scan.count())]]}
        return {"rows": list(zip(*map(spell, scan.to_arrow().columns), strict=True))}
    except Exception as error:
        return {"error": repr(error)}


json.dump([answer(question) for question in json.load(sys.stdin)], sys.stdout)
