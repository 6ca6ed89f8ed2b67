// Workloads whose stacks are hard to walk from outside. Each prints "ready" once it is under way.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Shapes
{
    static class Program
    {
        static void Main(string[] args)
        {
            switch (args[0])
            {
                case "loops": Loops.Run(); break;
                case "kernel": Kernel.Run(); break;
                case "recursion": Recursion.Run(); break;
                case "small": Small.Run(); break;
                case "faults": Faults.Run(); break;
                case "waits": Waits.Run(); break;
            }
        }

        public static void Ready() => Console.WriteLine("ready");
    }

    // 70, 20 and 10 percent in loops with no call, and so no safepoint. The runtime compiles them in
    // tiers, and replaces Forever() while it runs.
    static class Loops
    {
        [MethodImpl(MethodImplOptions.NoInlining)] static void Seventy() => Spin(7);
        [MethodImpl(MethodImplOptions.NoInlining)] static void Twenty() => Spin(2);
        [MethodImpl(MethodImplOptions.NoInlining)] static void Ten() => Spin(1);

        static long sink;

        [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
        public static void Spin(int units)
        {
            long x = sink;
            for (long i = 0; i < units * 100000L; i++)
                x = x * 6364136223846793005 + i;
            sink = x;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Forever()
        {
            for (long round = 0; ; round++)
            {
                if (round < 100000)
                    continue;
                if (round == 100100)
                    Program.Ready();
                Seventy();
                Twenty();
                Ten();
            }
        }

        [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
        public static void Run() => Forever();
    }

    // Spends its time in the kernel, by way of the C library.
    static class Kernel
    {
        [DllImport("libc")]
        static extern long getrandom(IntPtr buffer, long size, int flags);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Fill(IntPtr buffer) => getrandom(buffer, 1 << 18, 0);

        public static void Run()
        {
            IntPtr buffer = Marshal.AllocHGlobal(1 << 18);
            Program.Ready();
            while (true)
                Fill(buffer);
        }
    }

    static class Recursion
    {
        [StructLayout(LayoutKind.Sequential, Size = 1024)]
        struct Kilobyte { public long First; }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Bottom() => Loops.Spin(40);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Thin(int depth)
        {
            if (depth == 1)
                Bottom();
            return depth == 1 ? 0 : Thin(depth - 1) + 1;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Fat(int depth, ref Kilobyte caller)
        {
            Kilobyte own = caller;
            if (depth == 1)
                Bottom();
            return depth == 1 ? 0 : Fat(depth - 1, ref own) + own.First;
        }

        // 90 of these outgrow any copy of the stack, but fit in the kernel's chain.
        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Chained(int depth, ref Kilobyte caller)
        {
            Kilobyte own = caller;
            if (depth == 1)
                Bottom();
            return depth == 1 ? 0 : Chained(depth - 1, ref own) + own.First;
        }

        [MethodImpl(MethodImplOptions.NoOptimization)]
        public static void Run()
        {
            var kilobyte = new Kilobyte { First = 1 };
            Program.Ready();
            while (true)
            {
                Thin(500);
                Fat(500, ref kilobyte);
                Chained(90, ref kilobyte);
            }
        }
    }

    // Methods so small that they keep no frame pointer.
    static class Small
    {
        const MethodImplOptions Hot = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

        [MethodImpl(Hot)] static double Leaf(double x) => Math.Sqrt(Math.Sqrt(x + 3) / x) / x + 1;
        [MethodImpl(Hot)] static double Inner(double x) => Leaf(x) + 1;
        [MethodImpl(Hot)] static double Outer(double x) => Inner(x) + 1;

        [MethodImpl(Hot)]
        public static void Run()
        {
            Program.Ready();
            for (double x = 1; x > 0;)
                x = Outer(x);
        }
    }

    // One exception is thrown, and the other comes as a signal.
    static class Faults
    {
        [MethodImpl(MethodImplOptions.NoInlining)] static void Throw() => throw new FormatException();
        [MethodImpl(MethodImplOptions.NoInlining)] static int Fault(int[] none) => none[0];

        [MethodImpl(MethodImplOptions.NoInlining)]
        public static void Run()
        {
            Program.Ready();
            while (true)
            {
                try { Throw(); } catch (FormatException) { }
                try { Fault(null); } catch (NullReferenceException) { }
            }
        }
    }

    // One thread waits three times as long in one place as in another. One never wakes.
    static class Waits
    {
        [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
        static void Long() => Thread.Sleep(150);

        [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
        static void Short() => Thread.Sleep(50);

        [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
        static void Never() => new ManualResetEventSlim().Wait();

        public static void Run()
        {
            new Thread(Never) { IsBackground = true }.Start();
            Long();
            Program.Ready();
            while (true)
            {
                Long();
                Short();
            }
        }
    }
}
