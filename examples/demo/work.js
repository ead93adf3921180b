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

/** Code that runs only once stays in the interpreter. @param {number} count @returns {number} */
function runFreshCode(count) {
  let total = 0;
  for (let i = 0; i < count; i++) {
    const body = `let sum = 0; for (let i = 0; i < 200; i++) sum += i * ${Math.random()}; return sum;`;
    total += new Function(`return function fresh() { ${body} }\n//# sourceURL=fresh.js`)()();
  }
  return Math.round(total);
}

/** @param {HTMLElement} report @param {number[]} results @returns {number} */
function show(report, results) {
  report.innerHTML = `<tr><td>${results.join("<td>")}`.repeat(60);
  return report.offsetHeight;
}

/** @returns {void} */
function work() {
  const results = [
    countPrimes(1_000_000),
    fibonacci(28),
    editDistance("profile ".repeat(100), "renderer ".repeat(100)),
    runFreshCode(3),
  ];
  const report = document.getElementById("report");
  if (report) show(report, results);
}

setInterval(work);
