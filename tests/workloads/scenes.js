// usage: node scenes.js [ADDON]
// Runs the scene that each line of input names, and answers when it is done.
// The tests find lines by the comments that end them.
'use strict';
const { spawnSync } = require('child_process');
const fs = require('fs');
const readline = require('readline');
const url = require('url');
const vm = require('vm');
const { Worker, isMainThread, parentPort } = require('worker_threads');

let sink = 0;

function cpuTime() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function repeat(milliseconds, step) {
  for (const end = cpuTime() + milliseconds; cpuTime() < end;) step();
}

function burn(n) {
  let x = 1;
  for (let i = 0; i < n; i++) x = (x * 31 + i) & 0xffff; // burn loops
  return x;
}

function heavy() {
  sink ^= burn(20000); // heavy calls once
  sink ^= burn(40000); // heavy calls again
}

function light() {
  sink ^= burn(20000); // light calls
}

function split() {
  for (let i = 0; i < 10; i++) {
    heavy();
    light();
  }
}

function inner(x) {
  for (let i = 0; i < 200; i++) x = (x * 31 + i) & 0xffff; // inner loops
  return x;
}
function middle(x) {
  return inner(x + 1) + 1; // middle calls
}
function outer() {
  for (let i = 0; i < 100; i++) {
    sink = middle(sink);
  }
}

// Their time goes to prologues, epilogues and builtins.
function leafOfLeft(x) { return x + 1; }
function leafOfRight(x) { return x + 2; }
function left(x) { return leafOfLeft(x) & 0xffff; }
function right(x) { return leafOfRight(x) & 0xffff; }
function calls() {
  for (let i = 0; i < 100000; i++) sink = right(left(sink));
}

function makeRed() { return function red() { sink ^= burn(300); return new Array(200); }; }
function makeBlue() { return function blue() { sink ^= burn(300); return new Array(200); }; }
let kept;
function callRed() { kept = makeRed(); kept = kept(); }
function callBlue() { kept = makeBlue(); kept = kept(); }
function closures() {
  for (let i = 0; i < 500; i++) (Math.random() < 0.5 ? callRed : callBlue)();
}

// Each is compiled, run and freed, so that the next ones take its place.
const callers = [0, 1, 2, 3, 4, 5, 6].map(
  (n) => vm.runInThisContext(`(function caller${n}(callee) { return callee() + 1; })`));
let serial = 10000;
function lookAlikes() {
  const n = serial++;
  const source = `(function made${n}() { let x = 1; for (let i = 0; i < 2e6; i++) x = (x * 31 + i) & 0xffff; return x; })`;
  callers[n % 7](vm.runInThisContext(source, { filename: `made${n}.js` }));
  global.gc();
}

function* generate() { for (;;) yield burn(50000); }
function drain() { const numbers = generate(); for (let i = 0; i < 5; i++) numbers.next(); }
function stringify() { JSON.stringify({ toJSON() { return burn(200000); } }); }
function sort() { [3, 1, 2].sort(function compare(a, b) { sink ^= burn(100000); return a - b; }); }
const haystack = 'ab'.repeat(50000);
function search() { sink ^= /(a|b)+?c/y.test(haystack); }
function größe() { sink ^= burn(100000); }
function 計算𠮷() { sink ^= burn(100000); }
const holder = {};
holder.inferred = function () { sink ^= burn(100000); };
class Shape {
  field = burn(100000);
  constructor() { sink ^= burn(100000); }
  get area() { return burn(100000); }
}
function construct() { sink ^= new Shape().area; }
async function resumed() {
  await null;
  repeat(100, () => { sink ^= burn(100000); });
}
function inWorker() { repeat(200, light); }

const loop = '{ let x = 1; for (let i = 0; i < 1e6; i++) x = (x * 31 + i) & 0xffff; return x; }';

function recurse(depth) {
  return depth > 0 ? recurse(depth - 1) + 1 : burn(100000);
}

const addon = { exports: {} };
if (process.argv[2]) process.dlopen(addon, process.argv[2]);
const { allocate, crash, map, spin } = addon.exports;

const scenes = {
  ready() {},
  warm() { repeat(50, () => {}); },
  split() { repeat(600, split); },
  nested() { repeat(600, () => { for (let i = 0; i < 20; i++) outer(); }); },
  calls() { repeat(500, calls); },
  closures() { repeat(600, closures); },
  lookAlikes() { repeat(1000, lookAlikes); },
  deep() { repeat(600, () => recurse(800)); },
  async variety() {
    for (const step of [drain, stringify, sort, search, größe, 計算𠮷, holder.inferred, construct]) {
      repeat(step === construct ? 250 : 100, step);
    }
    await resumed();
    await new Promise((resolve) => new Worker(__filename).on('message', resolve).unref());
  },
  async sources() {
    fs.writeFileSync('a module.mjs', `\n\nexport function inModule() ${loop}`);
    const steps = [
      (await import(url.pathToFileURL('a module.mjs'))).inModule,
      (await import(`data:text/javascript,/*secret*/export function inUrl() ${encodeURIComponent(loop)}`)).inUrl,
      vm.runInThisContext(`\r\n\r\n\r/*\u2028*/(function shifted() ${loop})`, { filename: 'page.html', lineOffset: 100 }),
      (0, eval)(`/*secret*/\n(function evaluated() ${loop})`),
      vm.runInThisContext(`${'// filler\n'.repeat(300000)}(function far() ${loop})`, { filename: 'bundle.js' }),
    ];
    for (const step of steps) repeat(100, step);
  },
  spin() { repeat(200, function callsSpin() { spin(); }); },
  acquire() {
    (function callsMap() { map(); })();
    (function callsAllocate() { allocate(); })();
  },
  inChild() { spawnSync(process.execPath, process.argv.slice(1), { input: 'spin\n' }); },
  crash() { (function callsCrash() { crash(); })(); },
};

if (isMainThread) {
  readline.createInterface({ input: process.stdin }).on('line', async (line) => {
    await scenes[line]();
    console.log('done');
  });
} else {
  inWorker();
  parentPort.on('message', () => {}).postMessage('done');  // Its code stays until the end.
}
