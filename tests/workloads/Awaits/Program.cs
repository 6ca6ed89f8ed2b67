// Async methods whose callers, CPU time and time awaiting are known.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.IO;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Program
{
    static void Main(string[] args)
    {
        if (args[0] == "late")
        {
            Console.WriteLine("ready");
            while (!File.Exists(Environment.GetEnvironmentVariable("BEGIN")))
                continue;
        }
        Func<Task>[] loops = args[0] switch
        {
            "shapes" or "late" => Shapes.Loops,
            "split" => Split.Loops,
            "churn" => Split.WithChurn(),
            _ => Sources.Loops(),
        };
        foreach (var loop in loops)
            Task.Run(() => Forever(loop));
        Thread.Sleep(300);
        Console.WriteLine("ready");
        Thread.Sleep(Timeout.Infinite);
    }

    static async Task Forever(Func<Task> loop)
    {
        while (true)
            await loop();
    }
}

// ViaX awaits the shared helper in its own way, and the helper then calls BurnX.
static class Shapes
{
    public static readonly Func<Task>[] Loops =
    {
        ViaTask, ViaValueTask, ViaWhenAll, ViaTimeout, ViaRun, ViaIterator, ViaGeneric, ViaPool, ViaRecursion,
    };

    static volatile uint sink;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Spin()
    {
        for (int i = 0; i < 50_000; i++)
            sink = sink * 31 + 7;
    }

    const MethodImplOptions Kept = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;
    [MethodImpl(Kept)] static void BurnTask() => Spin();
    [MethodImpl(Kept)] static void BurnValueTask() => Spin();
    [MethodImpl(Kept)] static void BurnWhenAll() => Spin();
    [MethodImpl(Kept)] static void BurnTimeout() => Spin();
    [MethodImpl(Kept)] static void BurnRun() => Spin();
    [MethodImpl(Kept)] static void BurnIterator() => Spin();
    [MethodImpl(Kept)] static void BurnGeneric() => Spin();
    [MethodImpl(Kept)] static void BurnPool() => Spin();
    [MethodImpl(Kept)] static void BurnRecursion() => Spin();

    static async Task Helper(Action burn)
    {
        await Task.Yield();
        burn();
    }

    static async Task ViaTask() => await Helper(BurnTask);

    static async ValueTask Value() => await Helper(BurnValueTask);
    static async Task ViaValueTask() => await Value();

    static async Task ViaWhenAll() => await Task.WhenAll(Helper(BurnWhenAll), Helper(BurnWhenAll));

    static async Task ViaTimeout()
    {
#if NET6_0_OR_GREATER
        await Helper(BurnTimeout).WaitAsync(TimeSpan.FromMinutes(10));
#else
        await Helper(BurnTimeout);
#endif
    }

    static async Task ViaRun() => await Task.Run(BurnRun);

    static async IAsyncEnumerable<int> Numbers()
    {
        await Helper(BurnIterator);
        yield return 1;
    }

    static async Task ViaIterator()
    {
        await foreach (int number in Numbers())
            sink += (uint)number;
    }

    static async Task<T> Generic<T>(T value)
    {
        await Task.Yield();
        BurnGeneric();
        return value;
    }

    static async Task ViaGeneric() => await Generic("text");

#if NET6_0_OR_GREATER
    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder))]
#endif
    static async ValueTask Pooled()
    {
        await Task.Yield();
        BurnPool();
    }

    static async Task ViaPool() => await Pooled();

    static async Task Descend(int depth)
    {
        if (depth > 1)
        {
            await Descend(depth - 1);
            return;
        }
        await Task.Yield();
        BurnRecursion();
    }

    static async Task ViaRecursion() => await Descend(5);
}

// Each of 20 loops awaits one helper for 80 ms on behalf of Long, and for 20 ms on behalf of Short.
static class Split
{
    const int Count = 20;
    static long longTicks, shortTicks;
    static readonly object[] kept = new object[50_000];

    public static Func<Task>[] Loops
    {
        get
        {
            var loops = new Func<Task>[Count];
            Array.Fill(loops, Request);
            new Thread(Report).Start();
            return loops;
        }
    }

    // Timers are late on a busy machine, so the app tells how long it really waited.
    static void Report()
    {
        while (Console.ReadLine() != null)
            Console.WriteLine($"{Interlocked.Read(ref longTicks)} {Interlocked.Read(ref shortTicks)}");
    }

    // GCs of every generation, with pinned objects, behind which they leave old copies of boxes.
    public static Func<Task>[] WithChurn()
    {
        new Thread(() =>
        {
            var random = new Random(1);
            var pins = new System.Runtime.InteropServices.GCHandle[200];
            for (int round = 0; ; round++)
            {
                for (int i = 0; i < 500; i++)
                    kept[random.Next(kept.Length)] = new byte[random.Next(200)];
                ref var pin = ref pins[round % pins.Length];
                if (pin.IsAllocated)
                    pin.Free();
                pin = System.Runtime.InteropServices.GCHandle.Alloc(
                    new byte[16], System.Runtime.InteropServices.GCHandleType.Pinned);
                if (round % 20 == 0)
                    GC.Collect(round / 20 % 8 == 0 ? 2 : round / 20 % 2, GCCollectionMode.Forced, true, true);
                Thread.Sleep(5);
            }
        }).Start();
        return Loops;
    }

    static async Task Wait(int milliseconds) => await Task.Delay(milliseconds);

    static async Task Long(int milliseconds) => await Wait(milliseconds); // the await of Long

    static async Task Short(int milliseconds) => await Wait(milliseconds);

    static async Task Request()
    {
        long start = Stopwatch.GetTimestamp();
        int unit = 10 + (int)(start / 1000 % 21);
        await Long(4 * unit);
        long middle = Stopwatch.GetTimestamp();
        await Short(unit);
        Interlocked.Add(ref longTicks, middle - start);
        Interlocked.Add(ref shortTicks, Stopwatch.GetTimestamp() - middle);
    }
}

// Awaits that never end: 1 of a delay, 2 of a semaphore, 3 of a socket and 4 of a task.
static class Sources
{
    static readonly SemaphoreSlim gate = new SemaphoreSlim(0);
    static readonly TaskCompletionSource<int> never = new TaskCompletionSource<int>();
    static readonly List<Socket> sockets = new List<Socket>();

    public static Func<Task>[] Loops() =>
        new Func<Task>[] { Nap, Enter, Enter, Receive, Receive, Receive, Expect, Expect, Expect, Expect };

    static async Task Nap() => await Task.Delay(TimeSpan.FromDays(1));

    static async Task Enter() => await gate.WaitAsync();

    static async Task Expect() => await never.Task;

    static async Task Receive()
    {
        var socket = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp);
        socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        lock (sockets)
            sockets.Add(socket);
        await socket.ReceiveAsync(new Memory<byte>(new byte[1]), SocketFlags.None);
    }
}
