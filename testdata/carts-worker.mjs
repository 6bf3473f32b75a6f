import { serve } from "./refold.mjs";

serve({ cart_summary: "cart" }, ({ kind, stream, data }, { cart_summary }) => {
  if (kind === "CartOpened") cart_summary.put({ cart: stream, items: 0 });
  if (kind === "ItemAdded") cart_summary.put({ cart: stream, items: cart_summary.get(stream).items + data.quantity });
});
