// Says whether what the page shows is current. It goes by the age of the data, so a request that hangs cannot fool it.

import { clock, now } from "./format.js";

const LIVE_MS = 4500;

/** [tone, state, detail] for the polls of the header and of the page. */
export function liveness(attention, page) {
  const error = attention?.error ?? page?.error;
  const cause = error && (error.status ? error.message : "the gate does not answer");
  if (!attention?.data) return error ? ["pause", "Not live", cause] : ["", "Connecting", ""];
  const { asOf, missing, partitions } = attention.data.coverage;
  if (!asOf) return ["monitor", "Not live", cause ?? "reading the log, so lists are incomplete"];

  const pageAge = Date.now() - (page.askedAt ?? page.openedAt);
  const updated = Math.min(Date.parse(asOf), now() - pageAge);
  if (error || now() - updated > LIVE_MS) {
    const isAnswered = Math.max(Date.now() - attention.askedAt, pageAge) < LIVE_MS - 1500;
    const why = cause ?? (isAnswered ? "the desk is behind the log" : "the gate does not answer");
    return ["pause", "Not live", `last update ${clock(updated)}: ${why}`];
  }
  if (missing.length) {
    return ["monitor", "Partly live", `no worker answers for ${missing.length} of ${partitions} partitions`];
  }
  return ["healthy", "Live", `updated ${clock(updated)}`];
}
