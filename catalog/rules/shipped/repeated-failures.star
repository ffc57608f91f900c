rule(
    kind = "topology",
    title = "Repeated failures",
    description = "It keeps crashing or stopping on an error. A shutdown, an apply and a planned move are not failures.",
    severity = "high",
    remedy = "Find the cause with `millrace diagnose`.",
)

least = param("least", 3, "How many failures in 24 hours make a finding.")

def check(t):
    if t.failures >= least:
        return finding("It has failed %d times in 24 hours." % t.failures, ["it started again at %s UTC" % at for at in reversed(t.failed_at)], "`millrace diagnose %s` gives the cause." % t.name)

test("a crash loop", {"failures": 12, "health": "down"}, "finding", says = "12 times")
test("one that is up between its crashes", {"failures": 3, "health": "healthy"}, "finding")
test("one that was shut down on purpose", {"health": "idle"}, "pass")
test("a machine that was lost twice", {"failures": 2, "health": "healthy"}, "pass")
