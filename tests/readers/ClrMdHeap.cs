// Prints the count and bytes of each type of object that ClrMD reaches from the roots of a process.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.Json;
using Microsoft.Diagnostics.Runtime;

using var target = DataTarget.AttachToProcess(int.Parse(args[0]), suspend: false, new DataTargetOptions { SymbolPaths = [] });
var version = target.ClrVersions.Single();
var folder = System.IO.Path.GetDirectoryName(version.ModuleInfo.FileName);
using var runtime = version.CreateRuntime($"{folder}/libmscordaccore.so", ignoreMismatch: true);
var heap = runtime.Heap;
var seen = new HashSet<ulong>();
var types = new Dictionary<string, long[]>();
var waiting = new Stack<ClrObject>(heap.EnumerateRoots().Select(root => root.Object));
while (waiting.TryPop(out var found))
{
    if (!found.IsValid || found.IsFree || !seen.Add(found.Address))
        continue;
    types.TryAdd(found.Type.Name, new long[2]);
    types[found.Type.Name][0]++;
    types[found.Type.Name][1] += (long)(found.Size + 7) & ~7;
    foreach (var next in found.EnumerateReferences(carefully: false, considerDependantHandles: true))
        waiting.Push(next);
}
Console.WriteLine(JsonSerializer.Serialize(types));
