# The audit of carts-audit.star, with the rules as a query.
log(name = "carts", source = "emt_messages", position = "global_position", kind = "message_type")

table("cart_summary", key = {"cart": "text"}, columns = {"items": "int"}, external = True, expect = """
    SELECT stream_id AS cart, coalesce(sum(message_data ->> 'quantity'), 0) AS items
    FROM emt_messages WHERE global_position <= :through GROUP BY stream_id""")
