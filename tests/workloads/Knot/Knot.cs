// Ways to be stuck, chosen by the arguments. The tests find lines by the comments at their ends.
using System;
using System.Collections.Generic;
using System.IO;
using System.IO.Pipes;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Channels;
using System.Threading.Tasks;

static class Knot
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;

    sealed class Account { }

    static readonly object stock = new object(), logGate = new object();
    static readonly ReaderWriterLockSlim prices = new ReaderWriterLockSlim(), rates = new ReaderWriterLockSlim();
#if NET9_0_OR_GREATER
    static readonly Lock orders = new Lock();
#else
    static readonly object orders = new object();
#endif
    static readonly SemaphoreSlim slots = new SemaphoreSlim(0);
    static readonly Channel<int> queue = Channel.CreateUnbounded<int>();
    static readonly List<object> kept = new List<object>();
    static volatile object sink;

    static void Start(string name, ThreadStart body) => new Thread(body) { Name = name, IsBackground = true }.Start();

    static readonly Barrier three = new Barrier(3), two = new Barrier(2);

    [MethodImpl(Kept)]
    static void Reserve()
    {
        lock (stock)
        {
            three.SignalAndWait();
            lock (orders) sink = null; // reserve
        }
    }

    [MethodImpl(Kept)]
    static void Order()
    {
        lock (orders)
        {
            three.SignalAndWait();
            prices.EnterWriteLock(); // order
            sink = null;
        }
    }

    [MethodImpl(Kept)]
    static void Quote()
    {
        prices.EnterReadLock();
        three.SignalAndWait();
        lock (stock) sink = null; // quote
    }

    [MethodImpl(Kept)]
    static void Browse() { lock (stock) sink = null; }

    static void Cycle()
    {
        Start("reserve", Reserve);
        Start("order", Order);
        Start("quote", Quote);
        while (three.CurrentPhaseNumber == 0) Thread.Sleep(10);
        for (int i = 0; i < 4; i++) Start($"browse-{i}", Browse);
    }

    // It looks like a cycle, but one of the two will give up.
    static void TimedCycle()
    {
        Account from = new Account(), to = new Account();
        Start("patient", () => { lock (from) { two.SignalAndWait(); lock (to) sink = null; } });
        Start("timed", () => { lock (to) { two.SignalAndWait(); Monitor.TryEnter(from, 3600_000); sink = null; } });
    }

    [MethodImpl(Kept)]
    static void Refresh()
    {
        rates.EnterWriteLock();
        for (int i = 0; i < 2; i++) Start($"reader-{i}", () => { rates.EnterReadLock(); sink = null; });
        Thread.Sleep(-1); // refresh
        sink = null;
    }

    // Many writers behind two readers, and a thread that upgrades behind them too.
    static void Crowd()
    {
        var table = new ReaderWriterLockSlim();
        var reading = new CountdownEvent(3);
        for (int i = 0; i < 2; i++) Start($"reading-{i}", () => { table.EnterReadLock(); reading.Signal(); Thread.Sleep(-1); });
        Start("upgrader", () => { table.EnterUpgradeableReadLock(); reading.Signal(); reading.Wait(); table.EnterWriteLock(); sink = null; });
        reading.Wait();
        for (int i = 0; i < 300; i++) Start($"writer-{i}", () => { table.EnterWriteLock(); sink = null; });
    }

    static async Task TakeSlot()
    {
        await Task.Delay(1);
        await slots.WaitAsync(); // slot
    }

    static async Task Checkout()
    {
#pragma warning disable CS0162 // its await takes a state's number, and is not in the PDB
        if (false) await Task.Yield();
#pragma warning restore CS0162
        await TakeSlot().ConfigureAwait(false); // checkout
        await Task.Delay(1);
    }

    static async ValueTask<int> Reply<T>(T value)
    {
        var source = new TaskCompletionSource<int>();
        lock (kept) kept.Add(source);
        return await source.Task; // reply
    }

    static async Task Gather() => await Task.WhenAll(Reply("a").AsTask(), Reply("b").AsTask()); // gather

    static async Task Nap() => await Task.Delay(3600_000); // nap

    static async IAsyncEnumerable<int> Produce()
    {
        yield return 1;
        yield return await queue.Reader.ReadAsync(); // produce
    }

    static async Task Consume()
    {
        await foreach (int item in Produce()) sink = item; // consume
    }

#if NET6_0_OR_GREATER
    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder))]
#endif
    static async ValueTask Pooled(int milliseconds) => await Task.Delay(milliseconds); // pooled

    static async Task CallPooled(int milliseconds) => await Pooled(milliseconds); // call pooled

    static void Awaits()
    {
        for (int i = 0; i < 137; i++) _ = Checkout();
        // Some are in each generation, and among them are methods that have ended.
        GC.Collect();
        GC.Collect();
        for (int i = 0; i < 11; i++) _ = Gather();
        GC.Collect(0);
        for (int i = 0; i < 29; i++) _ = Nap();
        for (int i = 0; i < 5; i++) _ = Consume();
        for (int i = 0; i < 3; i++) _ = CallPooled(3600_000);
        for (int i = 0; i < 20; i++) CallPooled(1).Wait();
    }

    static async Task Churn()
    {
        while (true)
        {
            for (int i = 0; i < 20; i++) sink = new byte[1000];
            await Task.Delay(1);
        }
    }

    sealed class Handle
    {
        ~Handle()
        {
            Thread.Sleep(-1); // finalizer
            sink = null;
        }
    }

    [MethodImpl(Kept)]
    static void Drop() { for (int i = 0; i < 500; i++) new Handle(); }

    [MethodImpl(Kept)]
    static void WriteLog(Stream pipe, byte[] line)
    {
        lock (logGate)
            pipe.Write(line, 0, line.Length); // write
    }

    static void Logger()
    {
        var pipe = new AnonymousPipeServerStream(PipeDirection.Out);
        var drain = new AnonymousPipeClientStream(PipeDirection.In, pipe.ClientSafePipeHandle);
        var file = new FileStream(new Microsoft.Win32.SafeHandles.SafeFileHandle(pipe.SafePipeHandle.DangerousGetHandle(), false), FileAccess.Write, 1);
        kept.Add(pipe);
        Start("drain", () => { for (var bytes = new byte[4096]; drain.Read(bytes, 0, bytes.Length) > 0;) Thread.Sleep(20); });
        for (int i = 0; i < 4; i++) Start($"logger-{i}", () => { while (true) { WriteLog(file, new byte[8192]); Thread.Sleep(1); } });
    }

    sealed class Node { public Node Next; public byte[] Data; }

    static void Fill(int megabytes)
    {
        for (int i = 0; i < megabytes; i++)
        {
            Node head = null;
            for (int k = 0; k < 1024 * 1024 / 96; k++) head = new Node { Next = head, Data = new byte[40] };
            lock (kept) kept.Add(head);
        }
        GC.Collect();
        GC.Collect();
    }

    static void Main(string[] ways)
    {
        foreach (string way in ways)
        {
            if (way == "cycle") Cycle();
            else if (way == "timed") TimedCycle();
            else if (way == "writer") Start("refresh", Refresh);
            else if (way == "crowd") Crowd();
            else if (way == "awaits") Awaits();
            else if (way == "churn") for (int i = 0; i < 10; i++) _ = Churn();
            else if (way == "finalizer") { Drop(); GC.Collect(); }
            else if (way == "logger") Logger();
            else Fill(int.Parse(way));
        }
        Thread.Sleep(300);
        Console.WriteLine("ready");
        while (Console.ReadLine() != null) Console.WriteLine("ok");
    }
}
