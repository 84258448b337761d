// Source ids in limited space. The number that distinguishes a source is never truncated.

import { createElement } from "../dom.js";
import { getSourceIds, store } from "../state/store.js";

const MAX_SHORT_LENGTH = 4;

/** Returns `[head, key, tail]`, where `key` is the number that best tells `id` from `peerIds`. */
function splitId(id, peerIds) {
  const findNumbers = (text) => [...text.matchAll(/(?:(?<![a-z])[a-z])?\d+/gi)].reverse();
  const peerNumbers = peerIds.map(findNumbers);
  const countEqual = (match, index) =>
    peerNumbers.filter((numbers) => numbers[index]?.[0] === match[0]).length;
  const numbers = findNumbers(id);
  const counts = numbers.map(countEqual);
  const match = numbers[counts.indexOf(Math.min(...counts))];
  if (!match) return [id.slice(0, -MAX_SHORT_LENGTH), id.slice(-MAX_SHORT_LENGTH), ""];
  return [id.slice(0, match.index), match[0], id.slice(match.index + match[0].length)];
}

/** BF2-T07-north becomes T07. */
export function shortenId(id, peerIds) {
  if (id.length <= MAX_SHORT_LENGTH) return id;
  const [head, key, tail] = splitId(id, peerIds);
  // A suffix such as the "b" of T07b may be all that distinguishes two ids.
  if (/\d/.test(key)) return /^[a-z](?![a-z])/i.test(tail) ? key + tail[0] : key;
  const lastWord = id.split(/[-_. ]/).at(-1);
  return peerIds.some((peer) => peer !== id && peer.endsWith(lastWord)) || !head ? id : lastWord;
}

/** The whole id. If it does not fit, CSS truncates the text around its number. */
export function createSourceLabel(id) {
  const [head, key, tail] = splitId(id, getSourceIds(store.sources.get(id)?.type));
  const parts = [
    createElement("span", {}, head),
    createElement("span", { class: "key" }, key),
    createElement("span", {}, tail),
  ];
  return createElement("b", { class: "source-label", title: id }, parts);
}
