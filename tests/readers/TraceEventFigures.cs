// Print, as one line of JSON for each nettrace file named, the figures that PerfView would show.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.Json;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Analysis;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;

foreach (string path in args)
{
    var exceptions = new Dictionary<string, int>();
    var waiting = new Dictionary<int, double>();
    var waits = new List<double>();
    var suspending = new Dictionary<int, double>();
    var pauses = new List<double>();
    long allocated = 0;
    int starvations = 0;

    using var source = new EventPipeEventSource(path);
    source.NeedLoadedDotNetRuntimes();
    source.Clr.GCSuspendEEStart += e =>
    {
        if (e.Reason is GCSuspendEEReason.SuspendForGC or GCSuspendEEReason.SuspendForGCPrep)
            suspending[e.ThreadID] = e.TimeStampRelativeMSec;
    };
    source.Clr.GCRestartEEStop += e =>
    {
        if (suspending.Remove(e.ThreadID, out double start))
            pauses.Add(e.TimeStampRelativeMSec - start);
    };
    source.Clr.GCAllocationTick += e => allocated += e.AllocationAmount64;
    source.Clr.ExceptionStart += e =>
        exceptions[e.ExceptionType] = exceptions.GetValueOrDefault(e.ExceptionType) + 1;
    source.Clr.ContentionStart += e => waiting[e.ThreadID] = e.TimeStampRelativeMSec;
    source.Clr.ContentionStop += e =>
    {
        bool hasStart = waiting.Remove(e.ThreadID, out double start);
        if (e.DurationNs > 0 || hasStart)
            waits.Add(e.DurationNs > 0 ? e.DurationNs / 1e6 : e.TimeStampRelativeMSec - start);
    };
    source.Clr.ThreadPoolWorkerThreadAdjustmentAdjustment += e =>
        starvations += (int)e.Reason is 6 or 8 ? 1 : 0;
    source.Process();

    var runtime = source.Processes().Select(p => p.LoadedDotNetRuntime()).FirstOrDefault(r => r != null);
    var collections = (runtime?.GC.GCs ?? []).Select(gc => new
    {
        generation = gc.Generation,
        reason = gc.Reason.ToString(),
        background = gc.Type == GCType.BackgroundGC,
        pause_ms = gc.PauseDurationMSec,
        after = gc.HeapStats?.TotalHeapSize ?? 0,
    });
    var compilations = (runtime?.JIT.Methods ?? []).Where(m => m.NativeSize > 0)
        .Select(m => new { ms = m.CompileCpuTimeMSec, bytes = m.NativeSize });
    Console.WriteLine(JsonSerializer.Serialize(
        new { collections, pauses, compilations, allocated, exceptions, waits, starvations }));
}
