// Numbers and times in words. Times are judged on the gate's clock, since the browser's may be off.

let ahead = 0;

export const now = () => Date.now() + ahead;
export const setClock = (time) => (ahead = Date.parse(time) - Date.now());

export const fixed = (number) => number.toFixed(2);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** With the date, unless it is today. */
export function clock(time) {
  const moment = new Date(time);
  const hour = moment.toLocaleTimeString([], { hourCycle: "h23" });
  if (moment.toDateString() === new Date(now()).toDateString()) return hour;
  return `${moment.toLocaleDateString([], { month: "short", day: "numeric" })} ${hour}`;
}

export const secondsLeft = (until) => (until ? (Date.parse(until) - now()) / 1000 : 0);

export function timeLeft(until) {
  const seconds = Math.floor(secondsLeft(until));
  if (seconds < 0) return "no time left";
  if (seconds < 60) return `${seconds} s left`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${String(seconds % 60).padStart(2, "0")} s left`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min left`;
}
