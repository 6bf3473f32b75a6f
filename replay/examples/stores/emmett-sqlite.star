# Shopping carts in an Emmett store on SQLite.
log(
    name = "carts",
    source = "emt_messages",
    position = "global_position",
    kind = "message_type",
    time = "created",
    data = "message_data",
    columns = {"cart": "stream_id"},
    where = "NOT is_archived",
    ignore = ["CouponViewed"],
)

totals = table("cart_totals", key = {"cart": "text"}, columns = {"status": "text", "items": "int", "cents": "int"})

def opened(e):
    totals.put(cart = e.cart, status = "open", items = 0, cents = 0)

def counting(sign):
    def count(e):
        row = totals.get(e.cart)
        quantity = sign * e.data["quantity"]
        row["items"] += quantity
        row["cents"] += quantity * e.data["product"]["cents"]
        totals.put(row)
    return count

def confirmed(e):
    totals.put(totals.get(e.cart) | {"status": "confirmed"})

def cancelled(e):
    totals.delete(e.cart)

projection("carts", tables = [totals], on = {
    "CartOpened": opened,
    "ItemAdded": counting(+1),
    "ItemRemoved": counting(-1),
    "CartConfirmed": confirmed,
    "CartCancelled": cancelled,
})
