rule(
    kind = "dataset",
    title = "Orphan table",
    description = "Nothing maintains it any more: a table, keys, a topic or an index whose sink is gone, or files in a warehouse that no table owns.",
    remedy = "Retire it with `millrace retire DATASET`, or bring its sink back. To keep it as it is, give it the tag `keep`.",
)

days = param("days", 1, "For how long nothing must have written it. Its topology may be running under another catalog.")

def check(r):
    if r.exempt or r.retired or r.maintained_by or not (r.claimed_by or r.loose):
        return None
    if r.written_at == None:
        return unknown("its server does not tell when it was last written")
    if days_since(r.written_at) < days:
        return None
    evidence = ["it lies at " + r.path, "nothing has written it since " + date(r.written_at)]
    if r.stored_bytes:
        evidence.append("it takes " + size(r.stored_bytes))
    evidence += ["its stale rows have been read by " + reader for reader in r.readers[:5]]
    why_kept = r.kept_because if r.claimed_by else "nothing shows that millrace wrote it"
    remedy = "Delete it with its server's own tools, or give it the tag `keep`. millrace will not, since %s." % why_kept if why_kept else ""
    if r.loose:
        return finding("No table owns these files.", evidence + (["they were a table of " + r.claimed_by] if r.claimed_by else []), remedy)
    return finding("The sink that wrote it, %s, is gone." % r.claimed_by, evidence, remedy)

left = {"claimed_by": "sales/cache", "written_at": days_ago(3)}

test("keys whose sink is gone", left, "finding", says = "sales/cache, is gone")
test("still read", dict(left, readers = ["bi"]), "finding", says = "read by bi")
test("files of no table", {"loose": True, "written_at": days_ago(3), "stored_bytes": 2048}, "finding", says = "2.0 KiB")
test("a sink that is only quiet", dict(left, maintained_by = ["sales"]), "pass")
test("written under another catalog", dict(left, written_at = days_ago(0.5)), "pass")
test("a table that was never millrace's", {"written_at": days_ago(300)}, "pass")
test("files of a table that is being made", {"loose": True, "written_at": days_ago(0)}, "pass")
test("exempt", dict(left, exempt = True), "pass")
test("retired already", dict(left, retired = True), "pass")
