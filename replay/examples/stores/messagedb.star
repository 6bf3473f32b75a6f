# Stock and shipments in Message DB. A kind is a stream's category and a message's type.
log(
    name = "warehouse",
    source = "message_store.messages",
    position = "global_position",
    kind = "split_part(stream_name, '-', 1) || '.' || type",
    time = "time",
    data = "data",
    columns = {"id": "substr(stream_name, strpos(stream_name, '-') + 1)", "version": "position"},
    decimals = True,
    ignore = "*",
)

stock = table("stock", key = {"sku": "text"}, columns = {
    "unit": "text", "on_hand": "int", "cost": "decimal", "closed": "bool", "version": "int", "last_time": "time",
})

def on_stock(change):
    def handle(e):
        row = stock.get(e.id) or {"sku": e.id}
        stock.put(row | change(row, e.data) | {"version": e.version, "last_time": e.time})
    return handle

projection("stock", tables = [stock], on = {
    "stock.Opened": on_stock(lambda row, d: {"unit": d["unit"], "on_hand": 0, "cost": 0, "closed": False}),
    "stock.Received": on_stock(lambda row, d: {"on_hand": row["on_hand"] + d["quantity"], "cost": row["cost"] + d["quantity"] * d["unitCost"]}),
    "stock.Picked": on_stock(lambda row, d: {"on_hand": row["on_hand"] - d["quantity"]}),
    "stock.Counted": on_stock(lambda row, d: {"on_hand": d["onHand"]}),
    "stock.Closed": on_stock(lambda row, d: {"closed": True}),
})

shipments = table("shipments", key = {"id": "text"}, columns = {
    "depot": "text", "parcels": "int", "grams": "int", "status": "text", "version": "int",
})

def on_shipment(change):
    def handle(e):
        row = shipments.get(e.id) or {"id": e.id}
        shipments.put(row | change(row, e.data) | {"version": e.version})
    return handle

projection("shipments", tables = [shipments], on = {
    "shipment.Opened": on_shipment(lambda row, d: {"depot": d["depot"], "parcels": 0, "grams": 0, "status": "open"}),
    "shipment.Packed": on_shipment(lambda row, d: {"parcels": row["parcels"] + 1, "grams": row["grams"] + d["parcel"]["grams"]}),
    "shipment.Closed": on_shipment(lambda row, d: {"status": d["outcome"]}),
})
