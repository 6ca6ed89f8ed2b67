// Spends its time in one library call, or in one part of the runtime, as its argument says.
using System;
using System.Linq;
using System.Linq.Expressions;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;
using System.Threading;

static class Blame
{
    static object kept;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void BuildRegex() { kept = new Regex("^(?<code>[A-Z]{4})-(\\d{2,4}|free)$"); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Allocate() { for (int i = 0; i < 1000; i++) kept = new byte[20000]; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Compile()
    {
        var x = Expression.Parameter(typeof(int));
        var body = Enumerable.Range(1, 50).Aggregate((Expression)x, (sum, n) =>
            Expression.Add(sum, Expression.Divide(x, Expression.Constant(n))));
        kept = Expression.Lambda<Func<int, int>>(body, x).Compile()(1);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Nap() { Thread.Sleep(50); kept = null; }

    static void Main(string[] args)
    {
        Action work = args[0] switch { "regex" => BuildRegex, "allocate" => Allocate, "compile" => Compile, _ => Nap };
        // These workers are idle from here on.
        ThreadPool.SetMinThreads(4, 4);
        using var started = new Barrier(5);
        for (int i = 0; i < 4; i++)
            ThreadPool.QueueUserWorkItem(_ => started.SignalAndWait());
        started.SignalAndWait();
        work();
        Console.WriteLine("ready");
        while (true)
            work();
    }
}
