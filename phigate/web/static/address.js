// Each page has an address, `#page?parameters`, which holds all that is needed to show it again.

import { queryString } from "./api.js";
import { el } from "./dom.js";

export const address = (page, query = {}) => `#${page}${queryString(query) && "?"}${queryString(query)}`;
export const link = (page, query, ...content) => el("a", { href: address(page, query) }, content);

export function currentAddress() {
  // The dashboard of release 0.1 was at #world=NAME.
  const hash = location.hash.slice(1).replace(/^world=/, "world?world=");
  const [page, ...query] = hash.split("?");
  return { page: page || "queue", query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/** For `onsubmit`: goes to a page, with the form's fields as its parameters. */
export const goingTo =
  (page, adjust = (query) => query) =>
  (event) => {
    event.preventDefault();
    const typed = [...new FormData(event.currentTarget)].map(([name, value]) => [name, value.trim()]);
    location.hash = address(page, adjust(Object.fromEntries(typed)));
  };
