// Works until a line of input comes, beside idle pool threads and a wait that no list can know.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace System.Future
{
    static class Watcher
    {
        [DllImport("libc")] static extern int usleep(int microseconds);

        [MethodImpl(MethodImplOptions.AggressiveOptimization)]
        public static void Run() { for (;;) usleep(int.MaxValue); }
    }
}

static class Dormant
{
    static long sum;

    static void Work()
    {
        for (;;) sum = sum * 31 + 1;
    }

    static void Main()
    {
        var met = new Barrier(3);
        for (int i = 0; i < 2; i++) ThreadPool.QueueUserWorkItem(_ => met.SignalAndWait());
        met.SignalAndWait();
        new Thread(System.Future.Watcher.Run) { IsBackground = true }.Start();
        new Thread(Work) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        Console.ReadLine();
    }
}
