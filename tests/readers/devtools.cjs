// Usage: devtools.cjs FILE
// Read a trace with the engine of Chrome DevTools' Performance panel, and print for each thread
// its stacks with their own time in microseconds.
const fs = require("node:fs");
const { pathToFileURL } = require("node:url");

function* stacksOf(nodes, callers) {
  for (const node of nodes) {
    const stack = [...callers, node.entry.name];
    yield [stack, node.selfTime];
    yield* stacksOf(node.children, stack);
  }
}

async function main() {
  const engine = require.resolve("@paulirish/trace_engine");
  const { TraceModel, Handlers } = await import(pathToFileURL(engine));
  const model = TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(fs.readFileSync(process.argv[2], "utf8")).traceEvents);
  const threads = Handlers.Threads.threadsInTrace(model.parsedTrace().data);
  const entries = threads.map(({ name, tree }) => [name, [...stacksOf(tree.roots, [])]]);
  console.log(JSON.stringify(Object.fromEntries(entries)));
}

main();
