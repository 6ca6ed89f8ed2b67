// Print, as a line of JSON for each event of a nettrace file, the values that TraceEvent decodes.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.Json;
using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;

static object Plain(object value) => value switch
{
    Enum number => Convert.ToInt64(number),
    DateTime time => time.ToUniversalTime().ToString("o"),
    IDictionary<string, object> members => members.ToDictionary(m => m.Key, m => Plain(m.Value)),
    Array items => items.Cast<object>().Select(Plain).ToArray(),
    IntPtr pointer => (long)pointer,
    _ => value,
};

using var source = new EventPipeEventSource(args[0]);
var options = new JsonSerializerOptions
{
    NumberHandling = System.Text.Json.Serialization.JsonNumberHandling.AllowNamedFloatingPointLiterals,
};
source.Clr.All += _ => { };
source.Dynamic.All += _ => { };
new ClrRundownTraceEventParser(source).All += _ => { };
source.AllEvents += e =>
{
    var fields = new Dictionary<string, object>();
    for (int i = 0; i < e.PayloadNames.Length; i++)
        fields[e.PayloadNames[i]] = Plain(e.PayloadValue(i));
    var row = new { provider = e.ProviderName, id = (int)e.ID, tid = e.ThreadID, ms = e.TimeStampRelativeMSec, fields };
    Console.WriteLine(JsonSerializer.Serialize(row, options));
};
source.Process();
