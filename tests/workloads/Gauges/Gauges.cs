// Does on command an exact amount of each thing that stats measures, and answers with what the
// runtime itself then says. It also publishes EventCounters and a Meter of its own.
using System;
using System.Collections.Generic;
using System.Diagnostics.Tracing;
using System.IO;
using System.Net.Sockets;
using System.Threading;

sealed class ShopEvents : EventSource
{
    public static readonly ShopEvents Log = new ShopEvents();
    readonly List<DiagnosticCounter> counters = new List<DiagnosticCounter>();

    ShopEvents() : base("Shop-Events")
    {
        counters.Add(new PollingCounter("shelves", this, () => 42));
        counters.Add(new PollingCounter("debt", this, () => -7.5));
        counters.Add(new IncrementingPollingCounter("milliseconds", this, () => Environment.TickCount64));
    }
}

static class Gauges
{
    static readonly List<object> kept = new List<object>();
    static readonly ManualResetEventSlim gate = new ManualResetEventSlim();
    static object sink;

#if NET6_0_OR_GREATER
    static readonly System.Diagnostics.Metrics.Meter meter = new System.Diagnostics.Metrics.Meter("Shop");
    static readonly System.Diagnostics.Metrics.Meter formula = new System.Diagnostics.Metrics.Meter("+SUM(A1)");
    static readonly System.Diagnostics.Metrics.Counter<long> orders = meter.CreateCounter<long>("orders");
    static readonly System.Diagnostics.Metrics.Histogram<double> price = meter.CreateHistogram<double>("price");

    static void Publish()
    {
        meter.CreateObservableGauge("stock", () => 1234L, "By");
        meter.CreateObservableCounter("milliseconds", () => Environment.TickCount64);
        formula.CreateObservableGauge("odd", () => new System.Diagnostics.Metrics.Measurement<int>(
            1, new KeyValuePair<string, object>("tag", "\"\u001b[2J")));
    }

    static void Order()
    {
        orders.Add(1, new KeyValuePair<string, object>("region", "eu"));
        price.Record(64);
    }
#else
    static void Publish() { }
    static void Order() { }
#endif

    // Of large and old objects every other one dies, which leaves gaps that no GC here closes.
    static void Fragment(int megabytes)
    {
        var all = new object[2 * megabytes];
        for (int i = 0; i < all.Length; i++)
            all[i] = new byte[1 << 20];
        for (int i = 1; i < all.Length; i += 2)
            all[i - 1] = null;
        kept.Add(all);
        GC.Collect();
    }

    static void Contend(int times)
    {
        for (int i = 0; i < times; i++)
        {
            var key = new object();
            var waiter = new Thread(() => { lock (key) { } });
            long before = Monitor.LockContentionCount;
            lock (key)
            {
                waiter.Start();
                while (Monitor.LockContentionCount == before)
                    Thread.Sleep(1);
            }
            waiter.Join();
        }
    }

    // Every worker blocks, one of them with half of the items in its own queue.
    static void Queue(int items)
    {
        int workers = Environment.ProcessorCount;
        ThreadPool.SetMaxThreads(workers, workers);
        var started = new CountdownEvent(workers);
        var queued = new ManualResetEventSlim();
        for (int i = 0; i < workers; i++)
            ThreadPool.QueueUserWorkItem(number =>
            {
                started.Signal();
                started.Wait();
                for (int j = 0; number == 0 && j < items / 2; j++)
                    ThreadPool.QueueUserWorkItem(_ => { }, 0, true);
                if (number == 0)
                    queued.Set();
                gate.Wait();
            }, i, false);
        queued.Wait();
        for (int j = items / 2; j < items; j++)
            ThreadPool.QueueUserWorkItem(_ => { });
    }

    static void Once(string command)
    {
        switch (command)
        {
            case "allocate": for (int i = 0; i < 1000; i++) sink = new byte[976]; break;
            case "throw": try { throw new InvalidOperationException(); } catch (InvalidOperationException) { } break;
            case "young": GC.Collect(0); break;
            case "middle": GC.Collect(1); break;
            case "old": GC.Collect(2); break;
            case "keep": for (int i = 0; i < 1000; i++) kept.Add(new byte[976]); break;
            case "socket": kept.Add(new Socket(AddressFamily.Unix, SocketType.Stream, ProtocolType.Unspecified)); break;
            case "file": kept.Add(File.OpenRead("/dev/null")); break;
            case "order": Order(); break;
        }
    }

    static void Main()
    {
        GC.KeepAlive(ShopEvents.Log);
        Publish();
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;)
        {
            string[] words = line.Split(' ');
            int count = int.Parse(words[1]);
            if (words[0] == "fragment") Fragment(count);
            else if (words[0] == "contend") Contend(count);
            else if (words[0] == "queue") Queue(count);
            else if (words[0] == "spin") new Thread(() => { for (; ; ) { } }) { IsBackground = true }.Start();
            else for (int i = 0; i < count; i++) Once(words[0]);
            Console.WriteLine("done " + GC.GetTotalMemory(false) + " " + ThreadPool.ThreadCount + " " + ThreadPool.PendingWorkItemCount);
        }
    }
}
