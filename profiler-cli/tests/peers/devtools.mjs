// Prints each function's own milliseconds in a .cpuprofile, as DevTools' model has them.
import { readFileSync } from "node:fs";
import { CPUProfileDataModel } from "@paulirish/trace_engine/models/cpu_profile/CPUProfileDataModel.js";

const model = new CPUProfileDataModel(JSON.parse(readFileSync(process.argv[2], "utf8")));
const own = {};
for (const { functionName, self } of model.nodes()) own[functionName] = (own[functionName] ?? 0) + self;
console.log(JSON.stringify(own));
