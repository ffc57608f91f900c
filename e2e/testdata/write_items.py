"""Run statements on a table of a REST catalog, once for each [token, table, statements] in a JSON list.

Usage: write_items.py URI
"""

import json
import sys

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError, RESTError
from pyiceberg.types import StringType

COLUMNS = pa.schema([pa.field("id", pa.int64(), nullable=False), pa.field("name", pa.string())])


def rows(*pairs: tuple[int, str]) -> pa.Table:
    return pa.Table.from_pylist([{"id": each, "name": name} for each, name in pairs], COLUMNS)


def write(token: str, name: str, statements: str) -> dict[str, object]:
    catalog = RestCatalog("lake", uri=sys.argv[1], token=token)
    try:
        names = {"catalog": catalog, "table": catalog.load_table(name), "rows": rows, "StringType": StringType}
        exec(statements, names)
    except (RESTError, CommitFailedException, NoSuchTableError) as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {}


json.dump([write(*attempt) for attempt in json.load(sys.stdin)], sys.stdout)
