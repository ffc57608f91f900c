rule(
    kind = "topology",
    title = "High retry rate",
    description = "A source, a sink or an index spends much of its time trying again. One outage that is over does not count.",
    remedy = "`millrace status` shows the error. Give the server more room, or mend the way to it.",
)

most_share = param("most_share", 0.1, "The share of today and yesterday that a part may spend trying again.")
least_minutes = param("least_minutes", 10, "How long that must add up to.")
least_spells = param("least_spells", 3, "In how many spells, unless it still goes on.")

def is_high(r):
    return r["share"] > most_share and r["hours"] * 60 >= least_minutes and (r["spells"] >= least_spells or r["now"])

def check(t):
    high = [r for r in t.retries if is_high(r)]
    if high:
        return finding(
            "It keeps having to try again, at %s." % " and ".join([r["part"].replace(":", " ", 1) for r in high]),
            ["%s: %d%% of the time since yesterday, in %d spell(s)" % (r["part"], r["share"] * 100, r["spells"]) for r in high],
        )

def retrying(share, hours, spells, now = False):
    return {"retries": [{"part": "sink:cache", "share": share, "hours": hours, "spells": spells, "now": now}]}

test("a sink that comes and goes", retrying(0.25, 6, 40), "finding", says = "25% of the time")
test("one that has never got through", retrying(1.0, 24, 1, now = True), "finding")
test("one outage that is over", retrying(0.2, 5, 1), "pass")
test("many short hiccups", retrying(0.01, 0.3, 90), "pass")
test("a bad first minute", retrying(0.9, 0.02, 4, now = True), "pass")
test("none", {}, "pass")
