rule(
    kind = "topology",
    title = "Unbounded state",
    description = "A view keeps something of a stream for ever. One whose state is still small after a week has few keys, and passes.",
    remedy = "Bound it as the planner's warning says.",
)

small_mib = param("small_mib", 64, "State up to this size is small.")
proof_days = param("proof_days", 7, "How long it must have run to show that its state stays small.")

def check(t):
    if not t.unbounded_state:
        return None
    if t.draft or not t.first_ran:
        return finding("Its state can grow for ever.", t.unbounded_state)
    if t.state_bytes > small_mib * 1024 * 1024:
        return finding("Its state grows for ever.", t.unbounded_state + ["it holds %s" % size(t.state_bytes)])
    if days_since(t.first_ran) < proof_days:
        return finding("Its state can grow for ever.", t.unbounded_state)

warned = ["view by_user has unbounded state: it keeps a row for each key of a stream for ever"]

test("a draft", {"unbounded_state": warned, "draft": True, "first_ran": unknown("a draft")}, "finding")
test("one that has grown", {"unbounded_state": warned, "first_ran": days_ago(30), "state_bytes": 5 << 30}, "finding", says = "5.0 GiB")
test("one that is too young to tell", {"unbounded_state": warned, "first_ran": days_ago(1), "state_bytes": 4096}, "finding")
test("a count by country", {"unbounded_state": warned, "first_ran": days_ago(30), "state_bytes": 4096}, "pass")
test("a large join of tables", {"first_ran": days_ago(30), "state_bytes": 500 << 30}, "pass")
test("one that was never planned", {"unbounded_state": unknown("no source answers")}, "unknown")
