// Lets a plugin on real DSH edit its own config. DSH's `configEditor` edits only rows that the profile's files declare.
// The rows are declared on the first edit, because DSH reloads its whole profile when those files change.
const { existsSync, mkdirSync, readFileSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const requirePackage = require('./packages.cjs');
const { wrapMethods } = require('./wrap.cjs');

const PACKAGE_NAME = 'dshsim-bundle';
const writeJson = (file, value) => writeFileSync(file, JSON.stringify(value));

function readYaml(file) {
  const yaml = requirePackage('js-yaml');
  const jsExpressionType = new yaml.Type('tag:yaml.org,2002:js', {
    kind: 'scalar',
    construct: (code) => ({ __jsExpr: code }),
  });
  return yaml.load(readFileSync(file, 'utf8'), { schema: yaml.JSON_SCHEMA.extend(jsExpressionType) });
}

class ConfigEdits {
  /** The mounted rows, with their original config. */
  rows = [];

  constructor(profile, editor) {
    this.profile = profile;
    this.directory = join(profile.dir, 'node_modules', PACKAGE_NAME);
    wrapMethods(editor[Symbol.for('cordis.original')], ['edit', 'editRow'], (edit, self, args) => {
      if (!this.isDeclared) this.declareBundle();
      return edit.apply(self, args);
    });
  }

  get isDeclared() {
    return existsSync(this.directory);
  }

  declareBundle() {
    mkdirSync(this.directory, { recursive: true });
    writeJson(join(this.directory, 'package.json'), { name: PACKAGE_NAME, dsh: { bundle: { patch: './patch.yml' } } });
    this.writeRows();
    const manifestFile = join(this.profile.dir, 'package.json');
    const manifest = JSON.parse(readFileSync(manifestFile));
    manifest.dsh.profile.bundles.push(PACKAGE_NAME);
    writeJson(manifestFile, manifest);
  }

  writeRows() {
    if (this.isDeclared) writeJson(join(this.directory, 'patch.yml'), [{ insert: this.rows }]);
  }

  /** Records the rows of `bundle`, and applies to them the edits that were saved before a reload or restart. */
  addBundle(bundle) {
    this.rows.push(...structuredClone(bundle.rows));
    this.writeRows();
    if (!this.isDeclared || !existsSync(this.profile.patchPath)) return;
    for (const { id, config } of readYaml(this.profile.patchPath) ?? []) {
      const row = bundle.allRows.find((candidate) => candidate.id === id);
      if (row && config) row.config = config;
    }
  }

  /** Removes the declared rows, which DSH would otherwise mount itself at its next reload or boot. */
  removeBundles() {
    this.rows = [];
    this.writeRows();
  }
}

module.exports = { ConfigEdits };
