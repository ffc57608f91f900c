rule(
    kind = ["dataset", "topology"],
    title = "No owner, or a departed one",
    description = "No one would hear of its trouble. A table without an owner is left alone until a job uses it.",
    remedy = "Give it to a team: with `owner` in a topology's file, or with `millrace catalog annotate DATASET --owner TEAM`.",
)

unused_too = param("unused_too", False, "Whether a dataset that no job reads or writes needs an owner too.")

def check(r):
    if r.owner_is in ["team", "person"] or r.kind == "topology" and r.capture:
        return None
    evidence = []
    if r.kind == "dataset":
        evidence = ["%s writes it" % job for job in r.written_by[:10]] + ["%s reads it" % job for job in r.read_by[:10]]
        if not evidence and not unused_too and r.owner_is != "departed" or r.retired:
            return None
    if r.owner_is == "stranger":
        return unknown("its owner is neither a team nor a person that the catalog knows")
    if r.owner_is == "nobody":
        return finding("It has no owner.", evidence)
    if r.owner == r.team:
        return finding("All the people of its owner, %s, have left." % r.owner, evidence)
    return finding("Its owner, %s, has left." % r.owner, evidence + ["%s was in team %s" % (r.owner, r.team or "(none)")])

test("a topology without one", {"kind": "topology", "owner_is": "nobody"}, "finding", says = "no owner")
test("a table that a job reads", {"owner_is": "nobody", "read_by": ["sales"]}, "finding", says = "sales reads it")
test("a person who has left", {"owner": "u17", "team": "ads", "owner_is": "departed"}, "finding", says = "u17, has left")
test("a team that is empty now", {"kind": "topology", "owner": "ads", "team": "ads", "owner_is": "departed"}, "finding", says = "All the people")
test("a table of theirs that is retired", {"owner": "u17", "owner_is": "departed", "retired": True}, "pass")
test("a team", {"kind": "topology", "owner": "ads", "owner_is": "team"}, "pass")
test("a fleet's capture", {"kind": "topology", "capture": True, "owner_is": "nobody"}, "pass")
test("a person who is still here", {"owner": "u17", "owner_is": "person", "read_by": ["sales"]}, "pass")
test("a table that was only discovered", {"owner_is": "nobody"}, "pass")
test("the same, if all must have one", {"owner_is": "nobody"}, "finding", params = {"unused_too": True})
test("a name that no one has pushed", {"kind": "topology", "owner": "u99", "owner_is": "stranger"}, "unknown")
