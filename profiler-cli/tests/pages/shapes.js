// One function of each shape that a bundler treats in its own way. Each says its name in a comment.
let sink = 1;

function declared(rounds) { // declared
  for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 3) + round) | 0;
}

function usedOnce() { // usedOnce
  for (let round = 0; round < globalThis.rounds; round++) sink = (Math.imul(sink, 5) + round) | 0;
}

const arrow = (rounds) => { // arrow
  for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 7) + round) | 0;
};

const bareArrow = rounds => { // bareArrow
  for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 9) + round) | 0;
};

const emptyArrow = () => { // emptyArrow
  for (let round = 0; round < globalThis.rounds; round++) sink = (Math.imul(sink, 11) + round) | 0;
};

const asyncArrow = async (rounds) => { // asyncArrow
  for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 13) + round) | 0;
};

const expression = function (rounds) { // expression
  for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 15) + round) | 0;
};

class Basket {
  constructor(rounds) { // Basket
    for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 17) + round) | 0;
  }

  method(rounds) { // method
    for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 19) + round) | 0;
    this.#hidden(rounds);
  }

  #hidden(rounds) { // #hidden
    for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 21) + round) | 0;
  }

  get total() { // get total
    for (let round = 0; round < globalThis.rounds; round++) sink = (Math.imul(sink, 23) + round) | 0;
    return sink;
  }

  field = (rounds) => { // field
    for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 25) + round) | 0;
  };
}

const table = {
  property: (rounds) => { // property
    for (let round = 0; round < rounds; round++) sink = (Math.imul(sink, 27) + round) | 0;
  },
};

globalThis.steps = [declared, declared, usedOnce, arrow, arrow, bareArrow, emptyArrow, asyncArrow, expression];
globalThis.steps.push(Object.values(table)[0], function ({ length }) { // (anonymous)
  for (let round = length ?? 0; round < globalThis.rounds; round++) sink = (Math.imul(sink, 29) + round) | 0;
});
globalThis.rounds = 2e7;
for (const step of globalThis.steps) step(globalThis.rounds);
const basket = new Basket(globalThis.rounds);
basket.method(globalThis.rounds);
basket.field(globalThis.rounds);
globalThis.result = [basket.total, new Basket(1)];
