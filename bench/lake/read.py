"""Scan two tables with one engine, and print what it found and spent. See `reading` in readers.go."""

import json
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyarrow import RecordBatchReader

SUMMED = ("id", "quantity", "revision")
# By default ClickHouse reads across gaps of up to 4 MiB, and so reads whole files whatever it then skips.
READ_ONLY_WHAT_IS_NEEDED = "remote_read_min_bytes_for_seek = 8192, remote_filesystem_read_prefetch = 0"


def bytes_read() -> int:
    """Return what all of this process's calls of read have given, from the page cache too."""
    return int(Path("/proc/self/io").read_text().split()[1])


class ClickHouse:
    def __init__(self) -> None:
        import chdb

        self.connection = chdb.connect(":memory:")

    def query(self, columns: str, table: dict, rest: str = "", form: str = "JSONCompactEachRow") -> list:
        current = os.path.relpath(table["Metadata"], table["Folder"])
        source = f"icebergLocal('{table['Folder']}', SETTINGS iceberg_metadata_file_path = '{current}')"
        answer = self.connection.query(f"SELECT {columns} FROM {source} {rest}", form)
        return [json.loads(line) for line in answer.bytes().splitlines()]

    def totals(self, table: dict) -> list[int]:
        return [int(total) for total in self.query("count(), " + ", ".join(f"sum({c})" for c in SUMMED), table)[0]]

    def scan(self, table: dict) -> None:
        self.query("*", table, form="Null")

    def look_up(self, table: dict, numbers: list[str], bloom: bool) -> dict:
        settings = f"SETTINGS input_format_parquet_bloom_filter_push_down = {int(bloom)}, {READ_ONLY_WHAT_IS_NEEDED}"
        before = bytes_read()
        rows = [row for number in numbers for row in self.query("*", table, f"WHERE number = '{number}' {settings}")]
        return {"ids": [int(row[0]) for row in rows], "bytes": (bytes_read() - before) / len(numbers)}


class PyIceberg:
    def batches(self, table: dict, columns: tuple[str, ...]) -> "RecordBatchReader":
        from pyiceberg.table import StaticTable

        return StaticTable.from_metadata(table["Metadata"]).scan(selected_fields=columns).to_arrow_batch_reader()

    def totals(self, table: dict) -> list[int]:
        from pyarrow import compute

        rows = self.batches(table, SUMMED).read_all()
        return [rows.num_rows, *(compute.sum(rows[column]).as_py() for column in SUMMED)]

    def scan(self, table: dict) -> None:
        for _ in self.batches(table, ("*",)):
            pass


def main() -> None:
    given = json.load(sys.stdin)
    engine, tables = {"ClickHouse": ClickHouse, "PyIceberg": PyIceberg}[given["engine"]](), given["tables"]
    found = {"totals": [engine.totals(table) for table in tables], "seconds": [[] for _ in tables]}
    for _ in range(given["scans"]):
        for table, seconds in zip(tables, found["seconds"], strict=True):
            began = time.process_time()
            engine.scan(table)
            seconds.append(time.process_time() - began)
    if isinstance(engine, ClickHouse):
        for name, bloom in (("filtered", True), ("unfiltered", False)):
            found[name] = engine.look_up(tables[0], given["numbers"], bloom)
    json.dump(found, sys.stdout)


main()
