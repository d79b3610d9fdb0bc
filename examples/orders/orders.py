"""A shop's three functions: for a route, a queue and a timer."""

import hmac
import os
from typing import Any

import broker

PRICES = {"tent": 24900, "stove": 5900}

Answer = tuple[dict[str, Any], int]


def accept(request: Any) -> Answer:
    """Queue an order, and answer once the broker has stored it."""
    order = request.get_json(force=True, silent=True)
    if not isinstance(order, dict) or not all(isinstance(order.get(key), str) for key in ("id", "item")):
        return {"error": "send JSON with the strings id and item"}, 400
    broker.request("orders", {"id": order["id"], "item": order["item"]})
    return {"queued": order["id"]}, 202


def fulfil(request: Any) -> Answer:
    """Answer with a signed receipt. An order that comes twice gets the same one."""
    order = request.get_json()
    cents = PRICES.get(order["item"])
    if cents is None:
        return {"error": f"we do not sell {order['item']}"}, 422
    text = f"{order['id']}:{order['item']}:{cents}"
    signature = hmac.new(os.environ["SIGNING_KEY"].encode(), text.encode(), "sha256").hexdigest()
    print("fulfilled", order["id"])
    return {**order, "cents": cents, "signature": signature}, 200


def report() -> None:
    """Log how many receipts and failures the broker holds."""
    print(f"receipts: {broker.count('receipts')}, failed: {broker.count('orders-failed')}")
