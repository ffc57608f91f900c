rule(
    kind = "topology",
    title = "Personal data in a sink that is not cleared for it",
    description = "Values of a column that is tagged personal reach a sink or an index, perhaps through other topologies. A column that only filters or joins does not count.",
    severity = "high",
    remedy = "Leave those columns out, or ask an admin for `millrace rules clear DATASET --reason ...`.",
)

def check(t):
    leaks = [s for s in t.sinks if s["personal"] and not s["cleared"]]
    if leaks:
        return finding(
            "Personal data reaches %s, with no clearance." % ", ".join([s["dataset"] for s in leaks[:5]] + (["others"] if len(leaks) > 5 else [])),
            ["%s gets %s" % (s["dataset"], ", ".join(s["personal"][:10])) for s in leaks[:20]],
        )

def sink(personal, cleared):
    return {"name": "served", "dataset": "cache.orders", "type": "redis", "personal": personal, "cleared": cleared}

email = ["email from shop.customers.email"]

test("an address in a cache", {"sinks": [sink(email, False)]}, "finding", says = "cache.orders gets email from shop.customers.email")
test("one of two sinks", {"sinks": [sink(email, True), sink(email, False)]}, "finding")
test("a mirror of a whole database", {"sinks": [sink(email, False)] * 1500}, "finding", says = "others")
test("a cleared sink", {"sinks": [sink(email, True)]}, "pass")
test("a sink that leaves the column out", {"sinks": [sink([], False)]}, "pass")
test("one that was never planned", {"sinks": unknown("no source answers")}, "unknown")
