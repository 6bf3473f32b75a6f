# Bank accounts in Python's eventsourcing, on SQLite. It wraps times, decimals and UUIDs in objects.
log(
    name = "bank",
    source = "stored_events",
    position = "rowid",
    kind = "topic",
    data = "state",
    columns = {"id": "originator_id", "version": "originator_version"},
)

accounts = table("accounts", key = {"id": "text"}, columns = {
    "owner": "text", "currency": "text", "balance_cents": "int", "fee_cents": "int", "overdraft_cents": "int", "tags": "json",
    "last_reference": "text?", "closed": "bool", "version": "int", "created_on": "text", "modified_on": "text",
})

def cents(wrapped):
    return int(100 * decimal(wrapped["_data_"]))

def opened(row, d):
    row.update(owner = d["owner"], currency = d["currency"], created_on = d["timestamp"]["_data_"])
    row.update(balance_cents = 0, fee_cents = 0, overdraft_cents = 0, tags = [], last_reference = None, closed = False)

def credited(row, d):
    row["balance_cents"] += cents(d["amount"])
    row["last_reference"] = d["reference"]["_data_"]

def debited(row, d):
    fee = cents(d["fee"]) if "fee" in d else 0  # Only later events have one.
    row["balance_cents"] -= cents(d["amount"]) + fee
    row["fee_cents"] += fee

def on_account(change):
    def handle(e):
        row = accounts.get(e.id) or {"id": e.id}
        change(row, e.data)
        accounts.put(row | {"version": e.version, "modified_on": e.data["timestamp"]["_data_"]})
    return handle

projection("accounts", tables = [accounts], on = {
    "bank:Account.Opened": on_account(opened),
    "bank:Account.Credited": on_account(credited),
    "bank:Account.Debited": on_account(debited),
    "bank:Account.OverdraftSet": on_account(lambda row, d: row.update(overdraft_cents = cents(d["limit"]))),
    "bank:Account.Tagged": on_account(lambda row, d: row.update(tags = sorted(set(row["tags"] + d["tags"])))),
    "bank:Account.Closed": on_account(lambda row, d: row.update(closed = True)),
})
