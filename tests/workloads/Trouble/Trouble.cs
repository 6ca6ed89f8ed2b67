// Services with one thing wrong each, and one with nothing wrong.
using System;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Trouble
{
    static readonly object Gate = new object();
    static object kept;
    static long sum;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Compute(int rounds)
    {
        long x = sum;
        for (int i = 0; i < rounds; i++)
            x = x * 6364136223846793005 + i;
        sum = x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void MakeBuffers()
    {
        for (int i = 0; i < 100; i++)
            kept = new byte[30000];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void UpdateLedger()
    {
        lock (Gate)
            Thread.Sleep(12);
        Thread.Sleep(1);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Parse() => throw new FormatException("not a <price>");

    static void TryParse()
    {
        try { Parse(); }
        catch (FormatException) { }
    }

    static async Task<int> FetchAsync()
    {
        await Task.Delay(300);
        return 1;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void HandleRequest() => sum += FetchAsync().Result;

    // A little of everything, as any service has.
    static async Task ServeAsync(int request)
    {
        await Task.Delay(5);
        Compute(1000000);
        lock (Gate)
            kept = new byte[20000];
        if (request % 10 == 0)
            TryParse();
    }

    // The collector has every kind of thing to do, and the compiler something.
    static void Vary(int round)
    {
        MakeBuffers();
        kept = new byte[2000000];
        TryParse();
        if (round % 20 == 0)
            GC.Collect(round / 20 % 3);
        if (round % 50 == 0)
            GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        var method = new System.Reflection.Emit.DynamicMethod("Made" + round, null, null);
        method.GetILGenerator().Emit(System.Reflection.Emit.OpCodes.Ret);
        ((Action)method.CreateDelegate(typeof(Action)))();
        Thread.Sleep(5);
    }

    static void Repeat(string name, int threads, Action<int> action)
    {
        for (int i = 0; i < threads; i++)
            new Thread(() => { for (int round = 0; ; round++) action(round); }) { Name = name }.Start();
    }

    static void Main(string[] args)
    {
        switch (args[0])
        {
            case "storm":
                Repeat("maker", 1, _ => MakeBuffers());
                break;
            case "lock":
                Repeat("clerk", 4, _ => UpdateLedger());
                break;
            case "exceptions":
                Repeat("parser", 1, _ => TryParse());
                break;
            case "starvation":
                Repeat("listener", 1, _ => { Task.Run(HandleRequest); Thread.Sleep(5); });
                break;
            case "healthy":
                Repeat("listener", 1, round => { Task.Run(() => ServeAsync(round)); Thread.Sleep(10); });
                break;
            case "varied":
                Repeat("maker", 1, Vary);
                Repeat("clerk", 3, _ => UpdateLedger());
                break;
            default:
                throw new ArgumentException(args[0]);
        }
        Console.WriteLine("ready");
    }
}
