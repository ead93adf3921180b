// A page that keeps one core busy with a few different kinds of work.

/** @param {number} limit @returns {number} */
function countPrimes(limit) {
  const composite = new Uint8Array(limit);
  let primes = 0;
  for (let n = 2; n < limit; n++) {
    if (composite[n]) continue;
    primes++;
    for (let multiple = n * n; multiple < limit; multiple += n) composite[multiple] = 1;
  }
  return primes;
}

/** @param {number} n @returns {number} */
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

/** @param {string} from @param {string} to @returns {number} */
function editDistance(from, to) {
  let previous = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const replace = previous[j] + (from[i] === to[j] ? 0 : 1);
      row.push(Math.min(replace, previous[j + 1] + 1, row[j] + 1));
    }
    previous = row;
  }
  return previous[to.length];
}

/** @returns {void} */
function work() {
  const results = [
    countPrimes(400_000),
    fibonacci(25),
    editDistance("profile ".repeat(40), "renderer ".repeat(40)),
  ];
  const report = document.getElementById("report");
  if (report) report.textContent = results.join(", ");
}

setInterval(work);
