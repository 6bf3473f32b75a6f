// Audits the tickets of a SQLite file with no help from refold. It exits with 1 unless all are right.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { deepStrictEqual, equal } from "node:assert";

const lines = (sql) => createInterface({ input: spawn("sqlite3", ["-tabs", process.argv[2], sql]).stdout });
const expected = new Map();

for await (const line of lines("SELECT ticket, kind, data FROM events ORDER BY seq")) {
  const [id, kind, json] = line.split("\t");
  const payload = JSON.parse(json);
  if (kind === "Filed") {
    expected.set(id, payload);
  } else if (kind === "Closed") {
    expected.get(id).state = "closed";
  } else {
    const ticket = expected.get(id);
    ticket.comments.push(payload);
    ticket.minutes += payload.minutes;
  }
}

let checked = 0;
for await (const line of lines("SELECT id, doc FROM tickets")) {
  const [id, json] = line.split("\t");
  deepStrictEqual(JSON.parse(json), expected.get(id));
  checked++;
}
equal(checked, expected.size || NaN);
