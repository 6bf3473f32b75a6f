import { serve } from "./refold.mjs";

// This stands for the reducer that your program has already.
function evolve(cart, { kind, data }) {
  if (kind === "CartOpened") return { items: 0 };
  if (kind === "ItemAdded") return { items: cart.items + data.quantity };
  return kind === "CartCancelled" ? null : cart;
}

serve({ cart_summary: "cart" }, (record, { cart_summary }) => {
  const before = cart_summary.get(record.stream);
  const after = evolve(before, record);
  if (!after) cart_summary.delete(record.stream);
  else if (after !== before) cart_summary.put({ cart: record.stream, items: after.items });
});
