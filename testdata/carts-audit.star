# Checks the number of items that carts.sqlite3.gz keeps for each cart. One is wrong on purpose.
log(name = "carts", source = "emt_messages", position = "global_position", kind = "message_type", data = "message_data",
    columns = {"cart": "stream_id"})

summary = table("cart_summary", key = {"cart": "text"}, columns = {"items": "int"}, external = True)

def added(e):
    summary.put(cart = e.cart, items = summary.get(e.cart)["items"] + e.data["quantity"])

projection("summary", tables = [summary], on = {
    "CartOpened": lambda e: summary.put(cart = e.cart, items = 0),
    "ItemAdded": added,
    "CartConfirmed": lambda e: None,
    "CouponViewed": lambda e: None,
})
