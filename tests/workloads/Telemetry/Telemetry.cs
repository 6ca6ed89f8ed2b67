// For each line on standard input, or once if given an argument: a known set of events.
using System;
using System.Diagnostics.Tracing;
using System.Runtime.CompilerServices;
using System.Threading;

[EventSource(Name = "Telemetry-Manifest")]
sealed class Manifest : EventSource
{
    [Event(1)]
    public void Scalars(bool flag, byte small, short negative, long least, ulong most, float half, double third, string text) =>
        WriteEvent(1, flag, small, negative, least, most, half, third, text);

    [Event(2)] public void Stamp(DateTime when, Guid id) => WriteEvent(2, when, id);
    [Event(3)] public void Blob(byte[] data) => WriteEvent(3, data);
    [Event(4)] public void Done() => WriteEvent(4);
}

[EventSource(Name = "Telemetry-Described")]
sealed class Described : EventSource
{
    public Described() : base(EventSourceSettings.EtwSelfDescribingEventFormat) { }

    [Event(1)] public void Arrays(int[] numbers, double[] halves, int after) => WriteEvent(1, numbers, halves, after);
}

static class Program
{
    static readonly Manifest manifest = new Manifest();
    static readonly Described described = new Described();
    static readonly Guid id = new Guid("00112233-4455-6677-8899-aabbccddeeff");
    static readonly DateTime when = new DateTime(2024, 2, 29, 12, 34, 56, 789, DateTimeKind.Utc);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fail(int number) => throw new FormatException($"bäd \"{number}\"\n");

    static void Round()
    {
        for (int i = 0; i < 3; i++)
            GC.Collect();
        for (int i = 0; i < 5; i++)
            try { Fail(i); } catch (FormatException) { }
        for (int i = 0; i < 2; i++)
        {
            var thread = new Thread(() => { });
            thread.Start();
            thread.Join();
        }
        manifest.Scalars(true, 200, -300, long.MinValue, ulong.MaxValue, 0.5f, 1.0 / 3, "héllo 😀");
        manifest.Stamp(when, id);
        manifest.Blob(new byte[] { 1, 2, 255 });
        described.Arrays(new[] { 1, -2 }, new[] { 0.5, 1.5 }, 7);
        described.Write("Nested", new { Shape = new { Name = "square", Origin = new { X = 1, Y = 0.5 } }, Id = id });
        described.Write("Flat", new { When = when, Flag = true, After = 7, Price = 2.5m, Letter = 'é', Last = "end" });
        manifest.Done();
    }

    static void Main(string[] args)
    {
        Console.WriteLine("ready");
        if (args.Length > 0)
            Round();
        while (args.Length == 0 && Console.ReadLine() != null)
        {
            Round();
            Console.WriteLine("done");
        }
    }
}
