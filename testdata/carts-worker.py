from refold import serve


def fold(record, tables):
    summary, cart = tables["cart_summary"], record["stream"]
    if record["kind"] == "CartOpened":
        summary.put({"cart": cart, "items": 0})
    if record["kind"] == "ItemAdded":
        summary.put({"cart": cart, "items": summary.get(cart)["items"] + record["data"]["quantity"]})


serve({"cart_summary": "cart"}, fold)
