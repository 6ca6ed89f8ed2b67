// Usage: speedscope_schema.cjs FILE...
// Print, for each file, what speedscope's JSON schema has against it.
const fs = require("node:fs");
const schema = require("speedscope/dist/release/file-format-schema.json");
const Ajv = require("ajv");

const validate = new Ajv().compile(schema);
const objections = (file) =>
  validate(JSON.parse(fs.readFileSync(file, "utf8"))) ? [] : validate.errors;
console.log(JSON.stringify(process.argv.slice(2).map(objections)));
