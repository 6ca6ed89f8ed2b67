// Workloads whose right answer is known. Each prints "ready" once it is under way.
// This compiles for every runtime from .NET Core 3.1 on.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.IO;
using System.IO.Compression;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Lab
{
    static class Program
    {
        static int Main(string[] args)
        {
            switch (args[0])
            {
                case "split": Split.Run(); break;
                case "names": Names.Run(); break;
                case "deep": Ready(); while (true) { Names.Deep(150); Names.Deep(20); }
                case "native": Native.Run(); break;
                case "sockets": Sockets.Run(); break;
                case "churn": Churn.Run(); break;
                case "late": Late.Run(); break;
                case "dynamic": Dynamic.Run(); break;
                case "events": Events.Run(); break;
                case "idle": Ready(); Console.ReadLine(); break;
                case "private": prctl(SetDumpable, 0); goto case "idle";
                case "hoard": Hoard(); break;
                case "brief": Ready(); Startup(); return int.Parse(args[1]);
            }
            return 0;
        }

        const int SetDumpable = 4;

        [DllImport("libc")]
        static extern int prctl(int option, long value);

        // Works until a line arrives, then takes native memory until it is killed for it.
        static void Hoard()
        {
            new Thread(() => Burn.For(int.MaxValue)) { IsBackground = true }.Start();
            Ready();
            Console.ReadLine();
            var ones = new byte[1 << 20];
            Array.Fill<byte>(ones, 1);
            for (int megabytes = 0; megabytes < 1000; megabytes++)
                Marshal.Copy(ones, 0, Marshal.AllocHGlobal(ones.Length), ones.Length);
        }

        public static void Ready() => Console.WriteLine("ready");

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Startup() => Burn.For(300);
    }

    static class Burn
    {
        public static long Sink;

        // Inlined, so that the caller is the leaf.
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        public static void Units(int count)
        {
            long x = Sink;
            for (long i = 0; i < count * 20000L; i++)
                x = x * 6364136223846793005 + i;
            Sink = x;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        public static void For(int milliseconds)
        {
            var watch = Stopwatch.StartNew();
            while (watch.ElapsedMilliseconds < milliseconds)
                Units(1);
        }
    }

    // One thread spends 70, 20 and 10 percent of its time in three methods. Twenty others sleep.
    static class Split
    {
        const MethodImplOptions Hot = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

        [MethodImpl(Hot)] static void Seventy() => Burn.Units(70);
        [MethodImpl(Hot)] static void Twenty() => Burn.Units(20);
        [MethodImpl(Hot)] static void Ten() => Burn.Units(10);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Sleeper(object milliseconds)
        {
            while (true)
                Thread.Sleep((int)milliseconds);
        }

        public static void Run()
        {
            for (int i = 0; i < 20; i++)
                new Thread(Sleeper) { IsBackground = true, Name = "sleeper-" + i }.Start(i < 2 ? 1 : 10 * i);
            Program.Ready();
            while (true)
            {
                Seventy();
                Twenty();
                Ten();
            }
        }
    }

    class Box<TKey>
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public void Work<TItem>(TKey key, List<TItem> items) => Burn.For(15);
    }

    // Every shape of method that the compiler renames.
    static class Names
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        static async Task AddAsync(int count)
        {
            Burn.For(15);
            await Task.Yield();
            Burn.For(15);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static IEnumerable<int> Items(string prefix)
        {
            Burn.For(15);
            yield return 1;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Größe(ref double size, int[,] grid, long? limit) => Burn.For(15);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void ProcessOrder() => Burn.For(15);

        [MethodImpl(MethodImplOptions.NoInlining)]
        public static int Deep(int depth)
        {
            if (depth == 0)
                Burn.For(15);
            return depth == 0 ? 0 : Deep(depth - 1) + 1;
        }

        public static void Run()
        {
            Program.Ready();
            for (double size = 0; ; size++)
            {
                AddAsync(1).Wait();
                foreach (int item in Items("")) { }
                Größe(ref size, null, null);
                ProcessOrder();
                new Box<int>().Work(1, new List<string>());
                Action lambda = () => Burn.For(15);
                lambda();
                Local(15);
            }

            [MethodImpl(MethodImplOptions.NoInlining)]
            static void Local(int milliseconds) => Burn.For(milliseconds);
        }
    }

    // One thread works in native code, and one blocks in a native call that no list of waits knows.
    static class Native
    {
        [DllImport("libc")]
        static extern int usleep(int microseconds);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Blocked()
        {
            while (true)
                usleep(1000000);
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Compress(byte[] data)
        {
            using (var stream = new DeflateStream(Stream.Null, CompressionLevel.Optimal))
                stream.Write(data, 0, data.Length);
        }

        public static void Run()
        {
            var data = new byte[1 << 20];
            new Random(1).NextBytes(data);
            new Thread(Blocked) { IsBackground = true }.Start();
            Program.Ready();
            while (true)
                Compress(data);
        }
    }

    // Works, while the framework's socket thread waits in a stub that no rundown names.
    static class Sockets
    {
        public static void Run()
        {
            var listener = new System.Net.Sockets.TcpListener(System.Net.IPAddress.Loopback, 0);
            listener.Start();
            listener.AcceptSocketAsync();
            Program.Ready();
            Burn.For(int.MaxValue);
        }
    }

    // Half of the work is done by threads that live for milliseconds. Others as brief only block.
    static class Churn
    {
        const MethodImplOptions Hot = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

        [DllImport("libc")]
        static extern int usleep(int microseconds);

        [MethodImpl(Hot)] static void Brief() => Burn.Units(500);
        [MethodImpl(Hot)] static void Lasting() => Burn.Units(500);
        [MethodImpl(MethodImplOptions.NoInlining)] static void Blocked() => usleep(30000);

        public static void Run()
        {
            Program.Ready();
            while (true)
            {
                new Thread(Blocked).Start();
                var thread = new Thread(Brief);
                thread.Start();
                thread.Join();
                Lasting();
            }
        }
    }

    // Runs Before until a line arrives, then code that was never compiled or loaded until then.
    static class Late
    {
        static volatile bool told;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Before() => Burn.For(10);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void After()
        {
            Burn.For(10);
            Burn.Sink += System.Numerics.BigInteger.Pow(3, 30000).ToByteArray().Length;
        }

        public static void Run()
        {
            new Thread(() => { Console.ReadLine(); told = true; }) { IsBackground = true }.Start();
            Before();
            Program.Ready();
            while (!told)
                Before();
            After();
            Console.WriteLine("after");
            while (true)
                After();
        }
    }

    // Dynamic methods that are collected, so that Even and Odd take each other's addresses.
    // Even0, Even2... always call UnderEven, and Odd1, Odd3... always call UnderOdd.
    public static class Dynamic
    {
        [MethodImpl(MethodImplOptions.NoInlining)] public static int UnderEven() { Burn.For(20); return 1; }
        [MethodImpl(MethodImplOptions.NoInlining)] public static int UnderOdd() { Burn.For(20); return 1; }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void RunOne(int number)
        {
            string parity = number % 2 == 0 ? "Even" : "Odd";
            var method = new DynamicMethod(parity + number, typeof(int), Type.EmptyTypes, typeof(Dynamic));
            ILGenerator il = method.GetILGenerator();
            il.Emit(OpCodes.Call, typeof(Dynamic).GetMethod("Under" + parity));
            il.Emit(OpCodes.Ldc_I4_1);
            il.Emit(OpCodes.Add);
            il.Emit(OpCodes.Ret);
            ((Func<int>)method.CreateDelegate(typeof(Func<int>)))();
        }

        public static void Run()
        {
            Program.Ready();
            for (int number = 0; ; number++)
            {
                RunOne(number);
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }

    // For each line "NAME COUNT" that arrives, writes COUNT Order events, numbered from 0.
    // The line "throw COUNT" throws that many exceptions instead. Answers "done"; ends with its input.
    [EventSource(Name = "Lab-Events")]
    sealed class Events : EventSource
    {
        [Event(1)]
        public void Order(string name, int number, bool rush) => WriteEvent(1, name, number, rush);

        protected override void OnEventCommand(EventCommandEventArgs command)
        {
            if (command.Command == EventCommand.Enable && command.Arguments.TryGetValue("echo", out string value))
                Console.WriteLine("echo " + value);
        }

        [NonEvent]
        public static void Run()
        {
            var log = new Events();
            Program.Ready();
            for (string line; (line = Console.ReadLine()) != null; Console.WriteLine("done"))
            {
                string[] words = line.Split(' ');
                for (int i = 0; i < int.Parse(words[1]); i++)
                {
                    if (words[0] != "throw")
                        log.Order(words[0], i, i % 2 == 1);
                    else
                        try { throw new FormatException("planted"); } catch (FormatException) { }
                }
            }
        }
    }
}
