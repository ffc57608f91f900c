rule(
    kind = "topology",
    title = "Over-provisioned shards or threads",
    description = "Even its busiest moment of the last week would have needed far fewer. Large state, or having fallen behind, justifies shards too.",
    severity = "low",
    remedy = "Lower `shards`, or the index's `threads.min`; threads are added by themselves under load.",
)

shard_rate = param("shard_rate", 20000, "The changes a second that one shard is trusted with.")
shard_mib = param("shard_mib", 4096, "The state that one shard is trusted with.")
thread_rate = param("thread_rate", 200, "The keys a second that one thread is trusted with.")
least_hours = param("least_hours", 24, "How long it must have been watched.")

def needed(work, each):
    return int(work // each) + 1

def check(t):
    indexes = [x for x in t.indexes if x["min_threads"] >= 4]
    if t.shards < 2 and not indexes:
        return None
    evidence = []
    shards = max(needed(t.peak_rate, shard_rate), needed(t.state_bytes, shard_mib * 1024 * 1024))
    if t.shards >= 2 * shards and not t.fell_behind:
        evidence.append("it has %d shards, and %d would do: it read at most %d changes a second, and holds %s" % (t.shards, shards, t.peak_rate, size(t.state_bytes)))
    for x in indexes:
        threads = needed(x["peak_rate"], thread_rate)
        if x["min_threads"] >= 4 * threads and not x["grew"]:
            evidence.append("the index %s keeps %d threads, and %d would do: a worker took at most %d keys a second" % (x["name"], x["min_threads"], threads, x["peak_rate"]))
    if evidence and t.hours_watched < least_hours:
        return unknown("it has not been watched for %d hours yet" % least_hours)
    if evidence:
        return finding("It has far more shards or threads than it needs.", evidence)

def index(threads, rate, grew = False):
    return {"hours_watched": 168, "indexes": [{"name": "articles", "min_threads": threads, "peak_rate": rate, "grew": grew}]}

test("eight shards for a trickle", {"hours_watched": 168, "shards": 8, "peak_rate": 40}, "finding", says = "8 shards, and 1 would do")
test("32 threads for a trickle", index(32, 15), "finding", says = "keeps 32 threads")
test("shards with a busy hour", {"hours_watched": 168, "shards": 8, "peak_rate": 120000}, "pass")
test("shards with large state", {"hours_watched": 168, "shards": 8, "state_bytes": 30 << 30}, "pass")
test("shards that were not enough", {"hours_watched": 168, "shards": 8, "fell_behind": True}, "pass")
test("threads with a busy hour", index(32, 5000), "pass")
test("threads that had to grow, before a slow server", index(32, 15, grew = True), "pass")
test("an index at its defaults", index(2, 0), "pass")
test("a first hour", {"hours_watched": 1, "shards": 8}, "unknown")
