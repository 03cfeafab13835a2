// A standalone program. For each [version, range] pair on its standard input, prints whether it matches by DSH's rule.
const { readFileSync } = require('node:fs');
const { join } = require('node:path');

const satisfies = require(join(process.argv[2], 'node_modules/semver/functions/satisfies'));
const isInRange = ([version, range]) => range.trim() !== '' && satisfies(version, range, { includePrerelease: true });
console.log(JSON.stringify(JSON.parse(readFileSync(0, 'utf8')).map(isInRange)));
