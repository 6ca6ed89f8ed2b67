// Work whose lines are known. Tests find them by the comments at their ends.
using System;
using System.Collections.Generic;
using System.Linq.Expressions;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Lines
{
    static long sink;
    static object kept;
    static readonly object gate = new object();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long TwoLoops(long x, int n)
    {
        for (int i = 0; i < 7 * n; i++) x = x * x + i; // seventy
        for (int i = 0; i < 3 * n; i++) x = x * x + i; // thirty
        return x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Spin(int n)
    {
        long x = sink;
        for (int i = 0; i < n; i++) x = x * x + i; // spin
        sink = x;
    }

    // Each call is the last instruction of its statement, so it returns into the next line.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Generic<T>(Dictionary<T, int[,]> unused)
    {
        try
        {
            Spin(100_000); // in try
            throw new InvalidOperationException(); // throws
        }
        catch (InvalidOperationException)
        {
            Spin(100_000); // in catch
        }
    }

    static async Task Awaits()
    {
        await Task.CompletedTask;
        Spin(100_000); // after await
        sink++;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Allocate()
    {
        kept = new byte[70_000]; // allocates
        sink++;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Contend()
    {
        lock (gate) // locks
        {
            Thread.Sleep(5); // holds
        }
    }

    static void Dynamic()
    {
        Expression<Func<Uri, Dictionary<string, int[]>, TimeSpan, object, long>> tree =
            (a, b, c, d) => TwoLoops(1, 10_000) + 1;
        for (var compiled = tree.Compile(); ;) sink = compiled(null, null, default, null);
    }

    static void Forever(Action action) => new Thread(() => { for (;;) action(); }) { IsBackground = true }.Start();

    static void Main(string[] args)
    {
        Console.WriteLine("ready");
        if (args[0] == "dynamic") Dynamic();
        if (args[0] == "events")
        {
            Forever(() => { Contend(); Thread.Sleep(1); });
            Forever(() => { Contend(); Thread.Sleep(1); });
        }
        long end = args.Length > 1 ? Environment.TickCount64 + long.Parse(args[1]) : long.MaxValue;
        while (Environment.TickCount64 < end)
        {
            if (args[0] == "loops")
            {
                // Long, because EventPipe's samples drift to the safepoint between the calls.
                sink = TwoLoops(sink, 370_000); // calls loops
                continue;
            }
            Generic<string>(null);
            Awaits().Wait();
            if (args[0] != "events") continue;
            Allocate();
            Thread.Sleep(1);
        }
    }
}
