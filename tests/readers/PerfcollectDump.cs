// Print, as JSON, what TraceEvent finds in a perfcollect zip: the calls that PerfView makes.
using System;
using System.Collections.Generic;
using System.IO.Compression;
using System.Linq;
using System.Text.Json;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Stacks;
using Microsoft.Diagnostics.Tracing.StackSources;

var events = new List<object>();
using (var source = new CtfTraceEventSource(args[0]))
{
    source.Clr.All += e => events.Add(new
    {
        name = e.EventName,
        pid = e.ProcessID,
        fields = e.PayloadNames.Distinct().ToDictionary(name => name, name => $"{e.PayloadByName(name)}"),
    });
    source.Process();
}

var samples = new List<object>();
using var zip = ZipFile.OpenRead(args[0]);
if (zip.Entries.Any(entry => entry.Name == "perf.data.txt"))
{
    var stacks = new LinuxPerfScriptStackSource(args[0], false);
    stacks.ForEach(sample =>
    {
        var frames = new List<string>();
        for (var at = sample.StackIndex; at != StackSourceCallStackIndex.Invalid; at = stacks.GetCallerIndex(at))
            frames.Insert(0, stacks.GetFrameName(stacks.GetFrameIndex(at), false));
        samples.Add(new { milliseconds = sample.Metric, frames });
    });
}
Console.WriteLine(JsonSerializer.Serialize(new { events, samples }));
