"""Run the statements that come as a JSON string on the table py.items, which is made if it is missing.

Usage: edit_items.py WAREHOUSE_FOLDER
"""

import json
import sys

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "name", StringType()),
    identifier_field_ids=[1],
)


def rows(*pairs: tuple[int, str]) -> pa.Table:
    columns = pa.schema([pa.field("id", pa.int64(), nullable=False), pa.field("name", pa.string())])
    return pa.Table.from_pylist([{"id": each, "name": name} for each, name in pairs], columns)


catalog = SqlCatalog("millrace", uri=f"sqlite:///{sys.argv[1]}/catalog.db", warehouse=f"file://{sys.argv[1]}")
catalog.create_namespace_if_not_exists("py")
table = catalog.create_table_if_not_exists("py.items", SCHEMA)
exec(json.load(sys.stdin), {"table": table, "rows": rows, "StringType": StringType})
