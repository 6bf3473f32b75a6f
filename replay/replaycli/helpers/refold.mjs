// A helper for a worker of replay-and-compare. Save it as refold.mjs, and write the worker beside it:
//
//   import { serve } from "./refold.mjs";
//
//   serve({ orders: "id" }, (record, { orders }) => {
//     const order = orders.get(record.stream) ?? { id: record.stream, cents: 0 };
//     if (record.kind === "Paid") orders.put({ ...order, cents: order.cents + record.data.cents });
//     if (record.kind === "Cancelled") orders.delete(record.stream);
//   });
//
// A record has seq, kind, time, data, and the columns that the schema file gives the log.
import { Console } from "node:console";
import { once } from "node:events";
import { inspect } from "node:util";

// Stdout is for the protocol alone.
globalThis.console = new Console(process.stderr);

// JSON has no form for these.
function toWire(value) {
  if (typeof value === "bigint") return value.toString();
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`${value} is no value for a column`);
  return value;
}

// Gives the same text for two values that refold takes for one, such as 7 and 7n, or undefined if it is no key.
function spell(value) {
  const wire = value instanceof Date ? value.toISOString() : toWire(value);
  return wire === undefined || typeof wire === "object" ? undefined : String(wire);
}

// The rows of one table. They are held as they are given, and each is sent as it stands at the next flush.
class Table {
  #name;
  #keyColumns;
  #progress;
  #rows = new Map();
  #unsent = new Map();

  constructor(name, keyColumns, progress) {
    this.#name = name;
    this.#keyColumns = [keyColumns].flat();
    this.#progress = progress;
  }

  #identify(key) {
    const spelled = key.map(spell);
    if (key.length !== this.#keyColumns.length || spelled.includes(undefined)) {
      throw new Error(`the key of ${this.#name} is one value for each of ${this.#keyColumns.join(", ")}, and got ${inspect(key)}`);
    }
    return key.length === 1 ? spelled[0] : JSON.stringify(spelled);
  }

  // Gives the row with a key, or undefined. A key has one value for each of its columns.
  get(...key) {
    return this.#rows.get(this.#identify(key));
  }

  // Gives every row.
  all() {
    return [...this.#rows.values()];
  }

  // Inserts or replaces a row.
  put(row) {
    const id = this.#identify(this.#keyColumns.map((column) => row[column]));
    this.#rows.set(id, row);
    this.#unsent.set(id, { put: this.#name, row, seq: this.#progress.seq });
  }

  // Removes the row with a key, if there is one.
  delete(...key) {
    const id = this.#identify(key);
    if (!this.#rows.delete(id)) return;
    const keyOnly = Object.fromEntries(this.#keyColumns.map((column, i) => [column, key[i]]));
    this.#unsent.set(id, { delete: this.#name, row: keyOnly, seq: this.#progress.seq });
  }

  static takeWrites(table) {
    const writes = table.#unsent.values();
    table.#unsent = new Map();
    return writes;
  }
}

function encode(write) {
  try {
    const row = {};
    for (const column of Object.keys(write.row)) row[column] = toWire(write.row[column]);
    return JSON.stringify({ ...write, row });
  } catch (error) {
    throw new Error(`${error.message}, in ${inspect(write)}`);
  }
}

async function send(text) {
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

async function flush(tables) {
  let text = "";
  for (const table of Object.values(tables)) {
    for (const write of Table.takeWrites(table)) {
      text += encode(write) + "\n";
      if (text.length < 65536) continue;
      await send(text);
      text = "";
    }
  }
  await send(text + '{"flushed":true}\n');
}

// Calls fold(record, tables) with each record in turn; it may be async. keys gives the key of each table, as
// a column or a list of columns.
export async function serve(keys, fold) {
  const progress = { seq: undefined };
  const tables = Object.fromEntries(Object.entries(keys).map(([name, key]) => [name, new Table(name, key, progress)]));
  let unfinished = "";
  try {
    for await (const chunk of process.stdin.setEncoding("utf8")) {
      const lines = chunk.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      for (const line of lines) {
        const record = JSON.parse(line);
        progress.seq = record.seq;
        const result = record.flush === true ? flush(tables) : fold(record, tables);
        if (typeof result?.then === "function") await result;
      }
    }
  } catch (error) {
    process.exitCode = 1;
    await send(JSON.stringify({ error: String(error?.stack ?? error), seq: progress.seq }) + "\n");
  }
  // The code that was imported may hold a timer or a connection open.
  process.stdout.write("", () => process.exit());
}
