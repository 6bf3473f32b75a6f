log(name = "desk", source = "events", position = "seq", kind = "kind", data = "data", columns = {"ticket": "ticket"})

tickets = table("tickets", key = {"id": "text"}, columns = {"doc": "json"}, external = True)

def commented(e):
    ticket = tickets.get(e.ticket)
    ticket["doc"]["comments"].append(e.data)
    ticket["doc"]["minutes"] += e.data["minutes"]
    tickets.put(ticket)

def closed(e):
    ticket = tickets.get(e.ticket)
    ticket["doc"]["state"] = "closed"
    tickets.put(ticket)

projection("tickets", tables = [tickets], on = {
    "Filed": lambda e: tickets.put(id = e.ticket, doc = e.data),
    "Commented": commented,
    "Closed": closed,
})
