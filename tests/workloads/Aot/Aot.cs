// Workloads for NativeAOT. Each prints "ready", and runs until its standard input closes.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Shop.Till
{
    static class Program
    {
        public const MethodImplOptions Alone = MethodImplOptions.NoInlining;
        static long sink;

        // Inlined, so that the caller is the leaf.
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        public static void Burn(int units)
        {
            long x = sink;
            for (long i = 0; i < units * 20000L; i++)
                x = x * 6364136223846793005 + i;
            sink = x;
        }

        static volatile object kept;

        // Each type fills several of the runtime's 100 kB ticks in a row.
        static void Allocate()
        {
            for (int i = 0; i < 20000; i++) kept = new byte[8];
            for (int i = 0; i < 20000; i++) kept = new Version(1, i);
            for (int i = 0; i < 20000; i++) kept = new List<int>();
            for (int i = 0; i < 20000; i++) kept = new Box<string>[1];
            GC.KeepAlive(kept);
            Thread.Sleep(10);
        }

        static void Main(string[] args)
        {
            new Thread(() => { Console.In.ReadToEnd(); Environment.Exit(0); }).Start();
            Console.WriteLine("ready");
            while (true)
            {
                if (args[0] == "split")
                    Split.Run();
                else if (args[0] == "alloc")
                    Allocate();
                else
                    Shapes.Run();
            }
        }
    }

    static class Split
    {
        [MethodImpl(Program.Alone)] static void Seventy() => Program.Burn(70);
        [MethodImpl(Program.Alone)] static void Twenty() => Program.Burn(20);
        [MethodImpl(Program.Alone)] static void Ten() => Program.Burn(10);

        [MethodImpl(Program.Alone)]
        public static void Run()
        {
            Seventy();
            Twenty();
            Ten();
        }
    }

    class Box<TKey>
    {
        [MethodImpl(Program.Alone)] public Box() => Program.Burn(101);
        [MethodImpl(Program.Alone)] public void Work<TItem>(TKey key, List<TItem> items) => Program.Burn(102);

        public class Lid
        {
            [MethodImpl(Program.Alone)] public static void Close(TKey[] keys) => Program.Burn(103);
        }
    }

    // Every shape of method that a compiler renames. No two have the same code, or they would be merged.
    class Shapes : IDisposable
    {
        [MethodImpl(Program.Alone)]
        static async Task AddAsync(int count)
        {
            await Task.Yield();
            Program.Burn(104);
        }

        [MethodImpl(Program.Alone)]
        static IEnumerable<int> Items(string prefix)
        {
            Program.Burn(105);
            yield return 1;
        }

        [MethodImpl(Program.Alone)] static void Größe(ref double size, int[,] grid, long? limit) => Program.Burn(106);
        [MethodImpl(Program.Alone)] static void Pay(int cents) => Program.Burn(107);
        [MethodImpl(Program.Alone)] static void Pay(string voucher) => Program.Burn(108);
        [MethodImpl(Program.Alone)] static void snake_case() => Program.Burn(109);
        [MethodImpl(Program.Alone)] void IDisposable.Dispose() => Program.Burn(110);
        [MethodImpl(Program.Alone)] public static void Reflected(int times) => Program.Burn(111);
        [MethodImpl(Program.Alone)] public static void ReflectedGeneric<T>(T item) => Program.Burn(115);
        [MethodImpl(Program.Alone)] static void Call(Action action) { action(); Program.Burn(1); }

        [MethodImpl(Program.Alone)]
        static void Recover()
        {
            try { throw new InvalidOperationException(); }
            catch (InvalidOperationException) { Program.Burn(112); }
        }

        [MethodImpl(Program.Alone)]
        public static void Run()
        {
            [MethodImpl(Program.Alone)] static void Local(byte digit) => Program.Burn(113);

            double size = 0;
            new Box<int>().Work(1, new List<string>());
            Box<string>.Lid.Close(null);
            AddAsync(1).Wait();
            foreach (int item in Items("")) { }
            Größe(ref size, null, null);
            Pay(1);
            Pay("");
            snake_case();
            ((IDisposable)new Shapes()).Dispose();
            typeof(Shapes).GetMethod(nameof(Reflected)).Invoke(null, new object[] { 1 });
            typeof(Shapes).GetMethod(nameof(ReflectedGeneric)).MakeGenericMethod(typeof(string)).Invoke(null, new object[] { "" });
            Recover();
            Local(1);
            Call([MethodImpl(Program.Alone)] () => Program.Burn(114));
        }
    }
}
