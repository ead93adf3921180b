// For Node. Arguments: a name for the function, how deep to call it, and for how many
// seconds of CPU time, so that a busy host gives as many samples as an idle one.
const [name, depth, seconds] = process.argv.slice(2);
const spin = new Function(`return function ${name}(rounds) {
  let x = 1;
  for (let i = 0; i < rounds; i++) x = (x * 31 + i) & 0xffff;
  return x;
}`)();
function descend(left) {
  return left > 1 ? descend(left - 1) + 1 : spin(1e5);
}
function root() {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 1e6 * seconds) descend(Number(depth));
}
console.log("spinning");
root();
