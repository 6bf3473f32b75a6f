# Bikes and riders in hallgren/eventsourcing. Two aggregates share event names, so a kind has both.
log(
    name = "hire",
    source = "events",
    position = "seq",
    kind = "type || '.' || reason",
    time = "timestamp",
    data = "data",
    columns = {"id": "id", "version": "version"},
)

bikes = table("bikes", key = {"id": "text"}, columns = {
    "model": "text", "status": "text", "dock": "text", "rider": "text", "trips": "int", "metres": "int", "minutes": "float",
    "version": "int", "last_seq": "int",
})
riders = table("riders", key = {"id": "text"}, columns = {
    "plan": "text", "credit_cents": "int", "rides": "int", "retired": "bool", "version": "int", "last_seq": "int",
})
docks = table("docks", key = {"dock": "text"}, columns = {"arrivals": "int", "metres": "int"})

def on(aggregates, change):
    def handle(e):
        row = aggregates.get(e.id) or {"id": e.id}
        aggregates.put(row | change(row, e.data) | {"version": e.version, "last_seq": e.seq})
    return handle

def returned(bike, d):
    trip = d["Trip"]
    dock = docks.get(d["Dock"]) or {"arrivals": 0, "metres": 0}
    docks.put(dock = d["Dock"], arrivals = dock["arrivals"] + 1, metres = dock["metres"] + trip["Metres"])
    return dict(rider = "", dock = d["Dock"], status = "docked", trips = bike["trips"] + 1,
                metres = bike["metres"] + trip["Metres"], minutes = bike["minutes"] + trip["Minutes"])

projection("bikes", tables = [bikes, docks], on = {
    "Bike.Registered": on(bikes, lambda _, d: dict(model = d["Model"], dock = d["Dock"], status = "docked", rider = "", trips = 0, metres = 0, minutes = 0)),
    "Bike.Rented": on(bikes, lambda _, d: dict(rider = d["Rider"], dock = "", status = "out")),
    "Bike.Returned": on(bikes, returned),
    "Bike.Retired": on(bikes, lambda _, d: dict(dock = "", status = d["Why"])),
})

projection("riders", tables = [riders], on = {
    "Rider.Registered": on(riders, lambda _, d: dict(plan = d["Plan"], credit_cents = d["DepositCents"], rides = 0, retired = False)),
    "Rider.ToppedUp": on(riders, lambda row, d: dict(credit_cents = row["credit_cents"] + d["Cents"])),
    "Rider.Charged": on(riders, lambda row, d: dict(credit_cents = row["credit_cents"] - d["Cents"], rides = row["rides"] + 1)),
    "Rider.Retired": on(riders, lambda _, d: dict(retired = True)),
})
