// Print, as one line of JSON for each nettrace file named, what TraceEvent finds in it.
using System;
using System.Collections.Generic;
using System.Text.Json;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Etlx;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;

foreach (string path in args)
{
    int events = 0, lost;
    using (var source = new EventPipeEventSource(path))
    {
        source.AllEvents += _ => events++;
        source.Process();
        lost = source.EventsLost;
    }

    List<object> samples = [], exceptions = [];
    using var log = new TraceLog(TraceLog.CreateFromEventPipeDataFile(path));
    foreach (TraceEvent e in log.Events)
    {
        bool isUniversal = e.ProviderName == "Universal.Events";
        var thrown = e as ExceptionTraceData;
        if (!isUniversal && thrown == null && e.ProviderName != "Microsoft-DotNETCore-SampleProfiler")
            continue;
        var frames = new List<string[]>();
        for (TraceCallStack stack = e.CallStack(); stack != null; stack = stack.Caller)
            frames.Insert(0, [stack.CodeAddress.ModuleName, stack.CodeAddress.FullMethodName]);
        object value = isUniversal ? e.PayloadValue(0) : 1;
        if (thrown != null)
            exceptions.Add(new { type = thrown.ExceptionType, frames });
        else
            samples.Add(new { name = e.EventName, pid = e.ProcessID, tid = e.ThreadID, value, frames });
    }
    Console.WriteLine(JsonSerializer.Serialize(new { events, lost, samples, exceptions }));
}
