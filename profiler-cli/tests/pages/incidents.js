// Each function is one way in which a job hangs or dies.
/* oxlint-disable no-unused-vars, no-debugger */

function loop(milliseconds) {
  let x = 1;
  for (const end = Date.now() + milliseconds; Date.now() < end; ) {
    for (let i = 0; i < 1e5; i++) x = (Math.imul(x, 31) + i) | 0;
  }
  return x;
}

// Its time is spent in a microtask, after Chrome has finished the task.
async function loopAfterFetch(milliseconds) {
  await fetch("idle.html");
  return loop(milliseconds);
}

function tangents(milliseconds) {
  let x = 1;
  for (const end = Date.now() + milliseconds; Date.now() < end; ) {
    for (let i = 0; i < 1e4; i++) x += Math.tan(x + i);
  }
  return x;
}

function copies(milliseconds) {
  const [from, to] = [new Uint8Array(1 << 22), new Uint8Array(1 << 22)];
  for (const end = Date.now() + milliseconds; Date.now() < end; ) to.set(from);
}

function shortTasks(milliseconds) {
  const [{ port1, port2 }, end] = [new MessageChannel(), Date.now() + milliseconds];
  return new Promise((done) => {
    port1.addEventListener("message", () => {
      for (const stop = performance.now() + 4; performance.now() < stop; );
      if (Date.now() < end) port2.postMessage(0);
      else done();
    });
    port1.start();
    port2.postMessage(0);
  });
}

function request(url) {
  const sync = new XMLHttpRequest();
  sync.open("GET", url, false);
  sync.send();
}

function ask() {
  alert("Is anyone there?");
}

async function askAfterFetch() {
  await fetch("idle.html");
  alert("Is anyone there?");
}

function pause() {
  debugger;
}

function hoard() {
  const pattern = Array.from({ length: 10_000 }, () => 0.5);
  for (const kept = []; ; ) kept.push(pattern.slice());
}

// Its memory lies outside V8's heap.
function leak(megabytes) {
  globalThis.leaked ??= [];
  for (let i = 0; i < megabytes; i++) globalThis.leaked.push(new Uint8Array(1 << 20).fill(1));
}
