// For each line of input: compiles, allocates, collects garbage, and prints a line.
'use strict';

let kept = [];
let step = 0;

require('readline').createInterface({ input: process.stdin }).on('line', () => {
  const make = new Function('i', `return { index: i + ${step++}, text: 'item ' + i };`);
  kept.push(Array.from({ length: 40000 }, (_, i) => make(i)));
  kept.push(Buffer.alloc(300000 * (1 + step % 8)), new WebAssembly.Memory({ initial: 4 }));
  if (step % 3 === 0) {
    kept = [];
    global.gc();
  }
  console.log(kept.length);
});
