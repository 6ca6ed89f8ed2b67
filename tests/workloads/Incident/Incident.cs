// Services with one thing wrong each. A comment marks the line that the verdict should name.
using System;
using System.Collections.Generic;
using System.IO;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

static class Incident
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    static readonly object Orders = new object(), Stock = new object();
    static readonly List<object> Held = new List<object>();
    static readonly SemaphoreSlim Permits = new SemaphoreSlim(0), Connections = new SemaphoreSlim(1);
    static object last;
    static long sum;

    sealed class Node { public Node Next; public long Value; }

    sealed class Receipt
    {
        ~Receipt() => Archive();
    }

    [MethodImpl(Kept)]
    static void Archive()
    {
        Permits.Wait(); // finalizer
        sum++;
    }

    [MethodImpl(Kept)]
    static void Transfer(object first, object second)
    {
        lock (first)
        {
            Thread.Sleep(100);
            lock (second) // deadlock
                sum++;
        }
    }

    [MethodImpl(Kept)]
    static void Restock()
    {
        lock (Stock) // stuck
            sum++;
    }

    [MethodImpl(Kept)]
    static void Audit()
    {
        lock (Stock)
            Thread.Sleep(Timeout.Infinite);
    }

    static async Task ReserveAsync()
    {
        await Permits.WaitAsync(); // awaits
        sum++;
    }

    static async Task QueryAsync()
    {
        for (; ; )
        {
            await Connections.WaitAsync(); // queue
            await Task.Delay(50);
            Connections.Release();
        }
    }

    [MethodImpl(Kept)]
    static void Hash(int rounds)
    {
        long x = sum;
        for (int i = 0; i < rounds; i++) x = x * 6364136223846793005 + i; // spin throttled
        sum = x;
    }

    [MethodImpl(Kept)]
    static void Remember(int count)
    {
        for (int i = 0; i < count; i++) Held.Add(new byte[10000]); // leak oom
    }

    [MethodImpl(Kept)]
    static void Churn(int count)
    {
        for (int i = 0; i < count; i++) last = new byte[30000]; // storm
    }

    [MethodImpl(Kept)]
    static unsafe void Decode(int size) => new Span<byte>((void*)Marshal.AllocHGlobal(size), size).Fill(1);

    [MethodImpl(Kept)]
    static void Tidy()
    {
        GC.Collect(); // collections
        sum++;
    }

    [MethodImpl(Kept)]
    static void Listen()
    {
        Permits.Wait(); // threads
        sum++;
    }

    [MethodImpl(Kept)]
    static void ReadReply(Socket socket)
    {
        sum += socket.Receive(new byte[1]); // io
    }

    [MethodImpl(Kept)]
    static void Borrow()
    {
        Connections.Wait(); // pool
        Thread.Sleep(100);
        Connections.Release();
    }

    [MethodImpl(Kept)]
    static void Post()
    {
        lock (Orders) // lock
            Thread.Sleep(12);
        Thread.Sleep(1);
    }

    [MethodImpl(Kept)]
    static void Price()
    {
        Task.Delay(300).Wait(); // starvation
        sum++;
    }

    [MethodImpl(Kept)]
    static void Parse() => throw new FormatException("not a price"); // exceptions

    static async Task ChargeAsync(HttpClient client, string address)
    {
        last = await client.GetStringAsync(address); // dependency connections unanswered
    }

    static void Every(int milliseconds, Action action, int threads = 1)
    {
        for (int i = 0; i < threads; i++)
            new Thread(() =>
            {
                for (; ; )
                {
                    action();
                    if (milliseconds != 0)
                        Thread.Sleep(milliseconds);
                }
            }) { Name = "clerk" }.Start();
    }

    [MethodImpl(Kept)]
    static Socket Connect(TcpListener server)
    {
        var socket = new Socket(SocketType.Stream, ProtocolType.Tcp);
        socket.Connect(server.LocalEndpoint); // sockets
        return socket;
    }

    static void CallPayments(int delay, int connections, int callers)
    {
        const string address = "http://127.0.0.1:8099/";
        var server = new HttpListener { Prefixes = { address } };
        var client = new HttpClient(new SocketsHttpHandler { MaxConnectionsPerServer = connections, UseProxy = false });
        server.Start();
        Task.Run(async () =>
        {
            for (; ; )
            {
                HttpListenerContext call = await server.GetContextAsync();
                _ = Task.Delay(delay).ContinueWith(_ => call.Response.Close());
            }
        });
        ChargeAsync(client, address).Wait();
        for (int i = 0; i < callers; i++)
            Task.Run(async () => { for (; ; ) await ChargeAsync(client, address); });
    }

    [DllImport("libc")]
    static extern unsafe IntPtr write(int descriptor, byte* bytes, IntPtr count);

    // Console would allocate, and the heap may be full. The first call compiles what the second needs.
    static unsafe void Print(byte[] text, int count)
    {
        fixed (byte* bytes = text) write(1, bytes, (IntPtr)count);
    }

    static void Main(string[] args)
    {
        var ready = System.Text.Encoding.ASCII.GetBytes("ready\n");
        Print(ready, 0);
        var silent = new TcpListener(IPAddress.Loopback, 0);
        silent.Start(4096);
        switch (args[0])
        {
            case "deadlock":
                Every(1, () => Transfer(Orders, Stock));
                Every(1, () => Transfer(Stock, Orders));
                Thread.Sleep(300);
                break;
            case "stuck":
                Every(1, Audit);
                Every(1, Restock, 3);
                break;
            case "finalizer":
                Every(10, () => last = new Receipt());
                Thread.Sleep(100);
                GC.Collect();
                break;
            case "awaits":
                for (int i = 0; i < 50; i++)
                    _ = ReserveAsync();
                Every(50, () => _ = ReserveAsync());
                break;
            case "queue":
                for (int i = 0; i < 20; i++)
                    _ = QueryAsync();
                break;
            case "spin":
            case "throttled":
                Every(0, () => Hash(10000000));
                break;
            case "full":
                for (int i = 0; i < 200; i++)
                    Held.Add(Array.ConvertAll(new byte[1000000], _ => (byte)1));
                break;
            case "leak":
            case "oom":
                Every(20, () => { Remember(40); Churn(2); });
                break;
            case "heap":
                Every(20, () => { try { Remember(2000); } catch (OutOfMemoryException) { Held.RemoveRange(0, 50); } });
                Thread.Sleep(1000);
                break;
            case "native":
                Every(20, () => Decode(200000));
                break;
            case "surge":
                Every(0, () => Churn(100));
                Every(20, () => { Console.ReadLine(); Decode(100000); });
                break;
            case "crash":
                Every(1, () => { Console.ReadLine(); Environment.Exit(3); });
                break;
            case "threads":
                Every(100, () => new Thread(Listen) { Name = "subscriber" }.Start());
                break;
            case "files":
                Every(50, () => Held.Add(File.OpenRead("/proc/version")));
                break;
            case "sockets":
                Every(50, () => Held.Add(Connect(silent)));
                break;
            case "io":
                Every(100, () => Task.Run(() => ReadReply(Connect(silent))));
                Thread.Sleep(1000);
                break;
            case "pool":
                Every(0, Borrow, 8);
                break;
            case "dependency":
                CallPayments(delay: 1200, connections: 100, callers: 4);
                break;
            case "unanswered":
                var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { Timeout = Timeout.InfiniteTimeSpan };
                for (int i = 0; i < 20; i++)
                    _ = ChargeAsync(client, $"http://{silent.LocalEndpoint}/");
                Thread.Sleep(1000);
                break;
            case "connections":
                CallPayments(delay: 50, connections: 1, callers: 16);
                break;
            case "lock":
                Every(0, Post, 4);
                break;
            case "starvation":
                Every(10, () => Task.Run(Price));
                break;
            case "exceptions":
                Every(0, () => { try { Parse(); } catch (FormatException) { Hash(100000); } });
                break;
            case "storm":
                Every(0, () => Churn(100));
                break;
            case "collections":
                for (int i = 0; i < 2000000; i++)
                    last = new Node { Next = (Node)last, Value = i };
                Every(50, Tidy);
                break;
            default:
                throw new ArgumentException(args[0]);
        }
        Print(ready, ready.Length);
        Thread.Sleep(Timeout.Infinite);
        GC.KeepAlive(silent);
    }
}
