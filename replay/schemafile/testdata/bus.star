# The agent bus's channels and claims, folded from its own history tables.
log(
    name = "bus_copy",
    source = """bus_row r LEFT JOIN bus_authored a ON a.seq = r.seq LEFT JOIN bus_addressed d ON d.seq = r.seq
        LEFT JOIN bus_claimed c ON c.seq = r.seq LEFT JOIN bus_released x ON x.seq = r.seq""",
    position = "r.seq",
    kind = "r.kind",
    data = "coalesce(c.resources, x.resources)",
    columns = {"sender": "a.sender", "target": "d.target", "operation": "c.operation_id", "until": "c.until", "expired": "c.expired"},
    ignore = "*",
)

members = table("channel_members", key = {"channel": "text", "agent": "text"}, columns = {"seq": "int"})
activity = table("channel_activity", key = {"channel": "text"}, columns = {"messages": "int", "last_seq": "int"})

def joined(e):
    if not members.get(e.target, e.sender):
        members.put(channel = e.target, agent = e.sender, seq = e.seq)

def sent(e):
    if e.target.startswith("#"):
        was = activity.get(e.target) or {"messages": 0}
        activity.put(channel = e.target, messages = was["messages"] + 1, last_seq = e.seq)

projection("channels", tables = [members, activity], on = {
    "join": joined,
    "leave": lambda e: members.delete(e.target, e.sender),
    "message": sent,
})

held = table("held_resources", key = {"resource": "text"}, columns = {"claim_seq": "int", "owner": "text", "until": "int?"})
operations = table("claim_operations", key = {"operation_id": "text"}, columns = {"seq": "int"}, insert_only = True)

def free(resources):
    for resource in resources:
        held.delete(resource)

def claimed(e):
    operations.add(operation_id = e.operation, seq = e.seq)
    free(json.decode(e.expired))
    for resource in e.data:
        held.put(resource = resource, claim_seq = e.seq, owner = e.sender, until = e.until)

projection("claims", tables = [held, operations], on = {"claim": claimed, "release": lambda e: free(e.data)})
