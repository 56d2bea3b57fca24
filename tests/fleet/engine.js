// Runs statements on ClickHouse's embedded engine, a line of JSON each way.
// Usage: node engine.js CHDB_MODULE DATA_DIRECTORY
'use strict';

const readline = require('readline');

const [, , chdb, directory] = process.argv;

async function main() {
  const session = new (require(chdb).Session)(directory);

  for await (const line of readline.createInterface({ input: process.stdin })) {
    try {
      let result;
      for (const statement of JSON.parse(line)) {
        result = await session.queryAsync(statement, { format: 'TSV' });
      }
      console.log(JSON.stringify({ rows: Buffer.from(result.bytes()).toString('base64') }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.message }));
    }
  }
}

main();
