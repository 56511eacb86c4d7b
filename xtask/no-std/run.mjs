// Runs the module that src/bin/wasm.rs builds, and prints its report.
import { readFileSync } from "node:fs";

const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]));
const address = instance.exports.play();
const bytes = new Uint8Array(instance.exports.memory.buffer, address);
process.stdout.write(bytes.slice(0, bytes.indexOf(0)));
