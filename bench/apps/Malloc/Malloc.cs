// Fills and hashes blocks of native memory, by turns in new blocks and in one that it keeps.
// Each line is answered with the thread's CPU time in the kept block, and that in new ones. The
// former measures the work done, whatever the processor's speed was at the time.
using System;
using System.Runtime.InteropServices;
using System.Threading;

static class Malloc
{
    const int Size = 1000, NewBlocks = 2000, KeptTurns = 400, ThreadCpuClock = 3;
    static readonly object gate = new object();
    static long keptNs, newNs, hash;

    struct Time { public long Seconds, Nanoseconds; }

    [DllImport("libc")]
    static extern int clock_gettime(int clock, out Time time);

    static long CpuNs()
    {
        clock_gettime(ThreadCpuClock, out Time time);
        return time.Seconds * 1_000_000_000 + time.Nanoseconds;
    }

    static void Use(IntPtr block)
    {
        long sum = hash;
        for (int at = 0; at < Size; at += 8)
            Marshal.WriteInt64(block, at, sum + at);
        for (int at = 0; at < Size; at++)
            sum = sum * 31 + Marshal.ReadByte(block, at);
        hash = sum;
    }

    static void Round(IntPtr kept)
    {
        long start = CpuNs();
        for (int i = 0; i < KeptTurns; i++)
            Use(kept);
        long middle = CpuNs();
        for (int i = 0; i < NewBlocks; i++)
        {
            IntPtr block = Marshal.AllocHGlobal(Size);
            Use(block);
            Marshal.FreeHGlobal(block);
        }
        long end = CpuNs();
        lock (gate)
        {
            keptNs += middle - start;
            newNs += end - middle;
        }
    }

    static void Main()
    {
        IntPtr kept = Marshal.AllocHGlobal(Size);
        new Thread(() => { while (true) Round(kept); }) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        while (Console.ReadLine() != null)
            lock (gate)
                Console.WriteLine($"{keptNs} {newNs}");
    }
}
