rule(
    kind = "topology",
    title = "Ignored alerts",
    description = "An alert has stood for long, or keeps coming back, and no one has acknowledged or silenced it.",
    remedy = "Mend the cause, or say that you know with `millrace alerts ack ID`. If the alert is too strict, raise `freshness`.",
)

most_hours = param("most_hours", 24, "How long an alert may be open with no answer.")
most_repeats = param("most_repeats", 4, "How many alerts of over an hour may go unanswered in a week.")

def hours(alert):
    return 24 * (days_since(alert["since"]) - (days_since(alert["resolved"]) if alert["resolved"] else 0))

def line(alert):
    return "%s began on %s%s" % ((alert["name"] + " " + alert["part"]).strip(), date(alert["since"]), "" if alert["sent"] else ", and was sent nowhere")

def check(t):
    unanswered = [a for a in t.alerts if not a["acknowledged"] and not a["silenced"] and hours(a) > min(1, most_hours)]
    standing = [a for a in unanswered if not a["resolved"] and hours(a) > most_hours]
    if standing:
        return finding("An alert has been open for over %d hours, with no answer." % most_hours, [line(a) for a in standing])
    if len(unanswered) > most_repeats:
        return finding("%d long alerts in a week have had no answer." % len(unanswered), [line(a) for a in unanswered])

def alert(days, resolved = None, acknowledged = False, silenced = False):
    return {"name": "FreshnessBreached", "part": "sink:cache", "since": days_ago(days), "resolved": resolved, "acknowledged": acknowledged, "silenced": silenced, "sent": True}

test("open for two days", {"alerts": [alert(2)]}, "finding", says = "FreshnessBreached sink:cache")
test("for hours each night", {"alerts": [alert(d, days_ago(d - 0.2)) for d in range(1, 7)]}, "finding", says = "6 long alerts")
test("acknowledged", {"alerts": [alert(2, acknowledged = True)]}, "pass")
test("silenced", {"alerts": [alert(2, silenced = True)]}, "pass")
test("new", {"alerts": [alert(0.5)]}, "pass")
test("long, but mended", {"alerts": [alert(4, days_ago(1))]}, "pass")
test("blips that passed before anyone could answer", {"alerts": [alert(d, days_ago(d - 0.001)) for d in range(1, 7)]}, "pass")
