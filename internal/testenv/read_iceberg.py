"""Print an Iceberg table's rows as JSON, once for each filter.

Each line of input is a JSON list: the catalog's file, the table, and the filters. Each gets a line in answer.
"""

import base64
import json
import sys
import traceback
from decimal import Decimal

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog


def spell_double(value: float) -> str:
    """Give the shortest digits, with an exponent only where MySQL uses one."""
    exact = Decimal(repr(value)).normalize()
    has_fraction = exact != exact.to_integral_value()
    if exact.adjusted() >= -15 and (exact.adjusted() < 15 or has_fraction):
        return f"{exact:f}"
    return f"{exact:e}".replace("e+", "e")


def spell(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, float):
        return spell_double(value).encode()
    if isinstance(value, Decimal):
        return f"{value:f}".encode()
    return str(value).encode()


def encode_column(column: pa.ChunkedArray) -> list[str | None]:
    # Arrow spells the dates, since Python's own have no year 0.
    if pa.types.is_timestamp(column.type):
        stamps = column.cast(pa.timestamp("us")).cast(pa.string()).to_pylist()
        values = [stamp and stamp.removesuffix(".000000") for stamp in stamps]
    elif pa.types.is_date(column.type):
        values = column.cast(pa.string()).to_pylist()
    else:
        values = column.to_pylist()
    return [None if value is None else base64.b64encode(spell(value)).decode() for value in values]


def encode_rows(rows: pa.Table) -> list[dict[str, str | None]]:
    columns = [encode_column(column) for column in rows.columns]
    return [dict(zip(rows.column_names, values, strict=True)) for values in zip(*columns, strict=True)]


def read(catalog_file: str, name: str, *filters: str) -> list[list[dict[str, str | None]]]:
    with SqlCatalog("millrace", uri=f"sqlite:///{catalog_file}") as catalog:
        table = catalog.load_table(name)
        return [encode_rows(table.scan(row_filter=where).to_arrow()) for where in filters]


def main() -> None:
    for line in sys.stdin:
        try:
            answer = {"output": read(*json.loads(line))}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
