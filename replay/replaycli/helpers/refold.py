"""A helper for a worker of replay-and-compare. Save it as refold.py, and write the worker beside it:

    from refold import serve

    def fold(record, tables):
        orders = tables["orders"]
        order = orders.get(record["stream"]) or {"id": record["stream"], "cents": 0}
        if record["kind"] == "Paid":
            orders.put(order | {"cents": order["cents"] + record["data"]["cents"]})
        if record["kind"] == "Cancelled":
            orders.delete(record["stream"])

    serve({"orders": "id"}, fold)

A record is a dict with seq, kind, time, data, and the columns that the schema file gives the log.
"""

import base64
import datetime
import decimal
import json
import os
import sys
import traceback
import uuid

# Stdout is for the protocol alone, so whatever else is printed goes to stderr.
_output = os.fdopen(os.dup(1), "w", encoding="utf-8")
os.dup2(2, 1)


def _to_wire(value):
    """Converts a value that JSON has no form for."""
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, (bytes, bytearray)):
        return base64.b64encode(value).decode()
    raise TypeError(f"a row cannot hold a {type(value).__name__}")


_encode_scalar = json.JSONEncoder(default=_to_wire, allow_nan=False).encode


def _encode(value):
    """Writes JSON in which a Decimal is a number with all its digits, which the json module cannot."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_encode_scalar(str(name))}:{_encode(member)}" for name, member in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(_encode, value)) + "]"
    return str(value) if isinstance(value, decimal.Decimal) else _encode_scalar(value)


def _send(message):
    _output.write(_encode(message) + "\n")


class Table:
    """The rows of one table. They are held as they are given, and each is sent as it stands at the next flush."""

    def __init__(self, name, key_columns, progress):
        self._name = name
        self._key_columns = [key_columns] if isinstance(key_columns, str) else list(key_columns)
        self._progress = progress
        self._rows = {}
        self._unsent = {}

    def _check(self, key):
        if len(key) != len(self._key_columns):
            raise TypeError(f"the key of {self._name} is one value for each of {', '.join(self._key_columns)}, and got {key}")
        return key

    def get(self, *key):
        """Gives the row with a key, or None. A key has one value for each of its columns."""
        return self._rows.get(self._check(key))

    def all(self):
        """Gives every row."""
        return list(self._rows.values())

    def put(self, row):
        """Inserts or replaces a row, which is a dict."""
        key = tuple(row[column] for column in self._key_columns)
        self._rows[key] = row
        self._unsent[key] = {"put": self._name, "row": row, "seq": self._progress["seq"]}

    def delete(self, *key):
        """Removes the row with a key, if there is one."""
        if self._rows.pop(self._check(key), None) is not None:
            self._unsent[key] = {"delete": self._name, "row": dict(zip(self._key_columns, key)), "seq": self._progress["seq"]}

    def _send_writes(self):
        for write in self._unsent.values():
            _send(write)
        self._unsent.clear()


def _flush(tables):
    for table in tables.values():
        table._send_writes()
    _send({"flushed": True})
    _output.flush()


def serve(keys, fold, decimals=False):
    """Calls fold(record, tables) with each record in turn.

    keys gives the key of each table, as a column or a list of columns. With decimals, a number that has a
    fraction is read as a Decimal.
    """
    progress = {"seq": None}
    tables = {name: Table(name, key, progress) for name, key in keys.items()}
    decode = json.JSONDecoder(parse_float=decimal.Decimal if decimals else float).decode
    try:
        for line in sys.stdin.buffer:
            record = decode(line.decode("utf-8"))
            progress["seq"] = record.get("seq")
            if record.get("flush") is True:
                _flush(tables)
            else:
                fold(record, tables)
    except Exception:
        _send({"error": traceback.format_exc().rstrip(), "seq": progress["seq"]})
        _output.flush()
        sys.exit(1)
