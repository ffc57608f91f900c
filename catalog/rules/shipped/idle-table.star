rule(
    kind = "dataset",
    title = "Idle table",
    description = "It is old, and no one reads it, nor anything that shares its job or its path. Where a reader could go unseen, the verdict is unknown.",
    remedy = "Retire it with `millrace retire DATASET`, which can be undone for a week. To keep it, give it the tag `keep`.",
)

days = param("days", 60, "How old it must be, and for how long it must have had no reader.")

def lately(time):
    return time != None and days_since(time) <= days

def check(r):
    if r.exempt or r.retired or r.loose or lately(r.read_at):
        return None
    if any([lately(others["read_at"]) for others in r.neighbours]):
        return None
    if r.created_at == None or lately(r.created_at) and r.created_at == r.watched_since:
        return unknown("its server does not tell its age, and the catalog has not been watching it for %d days" % days if r.created_at else r.unseen)
    if days_since(r.created_at) <= max(days, r.retention_days):
        return None
    if days_since(r.seen_since) <= days:
        return unknown(r.unseen)
    for others in r.neighbours:
        if days_since(others["seen_since"]) <= days:
            return unknown("it shares its %s with %s" % (others["shares"], others["unseen"]))
    evidence = [
        "it has been there since %s at the latest, and keeps its rows %s" % (date(r.created_at), "for up to %d days" % int(r.retention_days + 0.999) if r.retention_days else "for ever"),
        "no job reads it, and any other read since %s would have been seen" % date(r.seen_since),
        "its last reader was " + r.readers[0] if r.readers else "it has never been seen to be read",
        "nothing that shares its job or its path has been read either",
    ]
    return finding("No one has read it for over %d days." % days, evidence + ["%s still writes it" % job for job in r.maintained_by])

old = {"created_at": days_ago(200), "watched_since": days_ago(100), "seen_since": days_ago(100)}
quiet = {"shares": "job", "read_at": None, "seen_since": days_ago(100)}

test("never read", old, "finding", says = "never been seen")
test("last read 61 days ago, and still fed", dict(old, read_at = days_ago(61), readers = ["bi"], maintained_by = ["sales"]), "finding", says = "sales still writes it")
test("past its retention", dict(old, retention_days = 199.0), "finding", says = "for up to 199 days")
test("beside a table that is idle too", dict(old, neighbours = [quiet]), "finding")
test("read 59 days ago", dict(old, read_at = days_ago(59)), "pass")
test("59 days old", dict(old, created_at = days_ago(59), watched_since = days_ago(58)), "pass")
test("within its retention", dict(old, retention_days = 365.0), "pass")
test("exempt", dict(old, exempt = True), "pass")
test("beside a table that is read", dict(old, neighbours = [dict(quiet, read_at = days_ago(1))]), "pass")
test("read, though other readers could go unseen", dict(old, read_at = days_ago(1), seen_since = days_ago(0)), "pass")
test("with logs of only a month", dict(old, seen_since = days_ago(30), unseen = "the logs"), "unknown", says = "the logs")
test("beside one whose readers are not seen", dict(old, neighbours = [dict(quiet, seen_since = days_ago(0), unseen = "cache.slot")]), "unknown", says = "its job with cache.slot")
test("of unknown age", {"created_at": days_ago(3), "watched_since": days_ago(3)}, "unknown", says = "not been watching")
test("never seen, however few the days", dict(old, seen_since = days_ago(0), unseen = "no log"), "unknown", params = {"days": 0})
