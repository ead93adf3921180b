// For Node. Arguments: a name for the function, how deep to call it, and for how many seconds.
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
  const end = Date.now() + 1000 * seconds;
  while (Date.now() < end) descend(Number(depth));
}
console.log("spinning");
root();
