# The audit of carts-audit.star, with the rules in a worker: carts-worker.mjs or carts-worker.py.
log(name = "carts", source = "emt_messages", position = "global_position", kind = "message_type", data = "message_data",
    columns = {"stream": "stream_id"})

summary = table("cart_summary", key = {"cart": "text"}, columns = {"items": "int"}, external = True)

projection("summary", tables = [summary], worker = True)
