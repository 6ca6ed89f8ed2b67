// A healthy worker, with all that looks like trouble and is none: consumers that wait for work,
// idle connections, a full cache that keeps being refilled, short-lived files, and a few errors.
using System;
using System.Collections.Concurrent;
using System.IO;
using System.Net;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Channels;
using System.Threading.Tasks;

static class Calm
{
    static readonly Channel<int> Jobs = Channel.CreateUnbounded<int>();
    static readonly BlockingCollection<int> Log = new BlockingCollection<int>();
    static readonly SemaphoreSlim Permits = new SemaphoreSlim(8);
    static readonly byte[][] Cache = new byte[2000][];

    static async Task ConsumeAsync()
    {
        await foreach (int job in Jobs.Reader.ReadAllAsync())
        {
            await Permits.WaitAsync();
            await Task.Delay(3);
            lock (Cache)
                Cache[job % Cache.Length] = new byte[5000];
            using (File.OpenRead("/proc/version"))
                Log.Add(new string('x', 20000).GetHashCode());
            try { int.Parse(job % 20 == 0 ? "none" : "1"); }
            catch (FormatException) { }
            Permits.Release();
        }
    }

    static async Task SubscribeAsync(TcpListener broker)
    {
        using var client = new TcpClient();
        await client.ConnectAsync(IPAddress.Loopback, ((IPEndPoint)broker.LocalEndpoint).Port);
        _ = await client.GetStream().ReadAsync(new byte[1], 0, 1);
    }

    static async Task RenewAsync()
    {
        for (; ; )
            await Task.Delay(TimeSpan.FromHours(1));
    }

    static void Main(string[] args)
    {
        var broker = new TcpListener(IPAddress.Loopback, 0);
        broker.Start();
        for (int i = 0; i < Cache.Length; i++)
            Cache[i] = new byte[5000];
        for (int i = 0; i < 20; i++)
            _ = Task.WhenAll(ConsumeAsync(), SubscribeAsync(broker), RenewAsync());
        for (int i = 0; i < 4; i++)
            new Thread(() => { foreach (int _ in Log.GetConsumingEnumerable()) { } }) { Name = "logger" }.Start();
        Console.WriteLine("ready");
        for (int job = 0; args[0] == "busy"; job++)
        {
            Jobs.Writer.TryWrite(job);
            Thread.Sleep(3);
        }
        Console.ReadLine();
        GC.KeepAlive(broker);
    }
}
