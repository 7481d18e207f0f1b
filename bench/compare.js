// Prints results of scripts/bench as a Markdown table. Each column is named after its file.
//
//   node bench/compare.js RESULT.json BASELINE.json...
//
// Smaller is better for every figure. The ratio is the best baseline's figure divided by the result's.
import fs from 'node:fs';
import path from 'node:path';

const files = process.argv.slice(2);
if (files.length < 2) {
  console.error('usage: node bench/compare.js RESULT.json BASELINE.json...');
  process.exit(2);
}

/** @type {Record<string, number | undefined>[]} */
const [result, ...baselines] = files.map((file) => JSON.parse(fs.readFileSync(file, 'utf8')));

/** @param {unknown[]} cells */
const printRow = (...cells) => console.log(`| ${cells.map((cell) => cell ?? '').join(' | ')} |`);

printRow('Figure', ...files.map((file) => path.basename(file, '.json')), 'Ratio');
printRow('---', ...files.map(() => '--:'), '--:');
for (const [name, figure = NaN] of Object.entries(result)) {
  const others = baselines.map((baseline) => baseline[name]);
  const ratio = Math.min(...others.filter((other) => other !== undefined)) / figure;
  printRow(`\`${name}\``, figure, ...others, Number.isFinite(ratio) ? `${Number(ratio.toPrecision(3))}×` : '');
}
