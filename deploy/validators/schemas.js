// Checks docs/schemas with AsyncAPI's parser, and with Ajv, whose strict mode refuses unknown keywords.
import { readdirSync, readFileSync } from "node:fs";
import { Parser } from "@asyncapi/parser";
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

const folder = process.argv[2];
const read = (name) => readFileSync(`${folder}/${name}`, "utf8");

for (const name of readdirSync(folder).filter((name) => name.endsWith(".schema.json"))) {
  addFormats(new Ajv({ strict: true, allowUnionTypes: true })).compile(JSON.parse(read(name)));
  console.log(`${name} is valid`);
}

const WARNING = 1;
const { document, diagnostics } = await new Parser().parse(read("asyncapi.json"));
// The parser also warns of things that the specification leaves optional, such as a contact.
const problems = diagnostics.filter(({ severity }) => severity < WARNING);
for (const { path, message } of problems) console.error(`asyncapi.json: ${path.join("/")}: ${message}`);
if (!document || problems.length) process.exit(1);
console.log(`asyncapi.json is valid, with ${document.channels().length} channels`);
