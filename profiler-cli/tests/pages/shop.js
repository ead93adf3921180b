// A job of a fixed size, to be bundled: a real library, and functions of its own.
import { parse } from "acorn";

const source = "function f(a, b) { return [a, b].map((c) => ({ c, d: `${c}` })); }\n".repeat(60).replaceAll("function f", "x = function");

function priceBasket(rounds) {
  let sum = 1;
  for (let round = 0; round < rounds; round++) sum = (Math.imul(sum, 31) + round) | 0;
  return sum;
}

function sortOffers(rounds) {
  let offers = [];
  for (let round = 0; round < rounds; round++) offers = Array.from(source.slice(0, 200)).sort();
  return offers.length;
}

const hashCoupons = (rounds) => {
  let hash = 7;
  for (let round = 0; round < rounds; round++) hash = (Math.imul(hash, 17) ^ round) | 0;
  return hash;
};

function parseRules(rounds) {
  let nodes = 0;
  for (let round = 0; round < rounds; round++) nodes += parse(source, { ecmaVersion: "latest" }).end;
  return nodes;
}

// `pricing` makes one function slower, and leaves the others alone.
window.shop = function shop(orders, pricing) {
  const steps = [[priceBasket, 2e6 * pricing], [sortOffers, 60], [hashCoupons, 1.5e6], [parseRules, 2]];
  for (let order = 0; order < orders; order++) for (const [step, rounds] of steps) window.sink = step(rounds);
};
