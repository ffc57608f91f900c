rule(
    kind = "dataset",
    title = "Small files",
    description = "Most of a table's files are under 8 MiB and could be merged, so its readers spend their time opening them.",
    remedy = "Compact it with the engine that writes it, as with Spark's rewrite_data_files or Trino's optimize, and have that commit less often.",
)

least = param("least", 100, "How many small files it must have.")
per_partition = param("per_partition", 20, "How many it must have for each partition. A sink's upkeep leaves fewer.")

def check(r):
    if r.loose or r.retired or r.small_files < least or r.small_files * 2 < r.files or r.small_files < per_partition * r.partitions:
        return None
    evidence = [
        "%d of its %d data files are under 8 MiB" % (r.small_files, r.files),
        "they hold %s in %d %s" % (size(r.stored_bytes), r.partitions, "partition" if r.partitions == 1 else "partitions"),
    ]
    remedy = ""
    if r.claimed_by and r.maintained_by:
        remedy = "Its sink, %s, merges files by itself, so see in `millrace status` whether its upkeep is failing or behind." % r.claimed_by
    return finding("It has many small files.", evidence, remedy)

test("a commit a minute, never compacted", {"files": 5000, "small_files": 5000, "partitions": 4}, "finding", says = "5000 of its 5000")
test("a small table", {"files": 30, "small_files": 30, "partitions": 1}, "pass")
test("a file or two in each of many partitions", {"files": 900, "small_files": 900, "partitions": 500}, "pass")
test("a few among many full ones", {"files": 9000, "small_files": 300, "partitions": 1}, "pass")
test("files of no table", {"loose": True, "files": 5000, "small_files": 5000}, "pass")
