// What an agent's host may do that the agent must not disturb. Each line of input is answered with
// the rounds of work done and the faults seen.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Guest
{
    const MethodImplOptions Hot = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    [DllImport("libc")] static extern int usleep(int microseconds);
    [DllImport("libc")] static extern int pthread_sigmask(int how, ulong[] signals, IntPtr old);
    [DllImport("libc")] static extern int execv(string path, string[] arguments);

    static long rounds, faults;
    static volatile string nothing = null;

    [MethodImpl(Hot)]
    static long Sum(int count) => Enumerable.Range(0, count).Select(i => new long[] { i }).Sum(a => a[0]);

    [MethodImpl(Hot)]
    static void Work()
    {
        Interlocked.Increment(ref Sum(10000) == 49995000 ? ref rounds : ref faults);
    }

    // Each is a SIGSEGV, which the runtime handles on a small stack of its own.
    [MethodImpl(Hot)]
    static void Dereference()
    {
        try { faults += nothing.Length + 1; }
        catch (NullReferenceException) { Interlocked.Increment(ref rounds); }
    }

    // The GC stops threads with SIGRTMIN, which can come just as a nap begins. Any other signal counts.
    static void Nap()
    {
        const int Block = 0, SigRtMin = 34;
        var signals = new ulong[16];
        signals[0] = 1UL << (SigRtMin - 1);
        pthread_sigmask(Block, signals, IntPtr.Zero);
        while (usleep(20000) == 0) { }
        Interlocked.Increment(ref faults);
    }

    static void Job()
    {
        for (int i = 0; i < 300; i++)
            Work();
    }

    // One thread that lives long enough to be found, and many that do not.
    static void Spawn()
    {
        for (int i = 0; i < 100; i++)
        {
            var thread = new Thread(i == 0 ? Job : (ThreadStart)Work);
            thread.Start();
            thread.Join();
        }
    }

    static void Repeat(Action action) =>
        new Thread(() => { while (true) action(); }) { IsBackground = true }.Start();

    static void Main(string[] args)
    {
        Repeat(Nap);
        Repeat(args[0] == "nulls" ? Dereference : args[0] == "threads" ? Spawn : (Action)Work);
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;)
        {
            if (line == "exec")
                execv("/bin/sh", new[] { "sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; echo unharmed; read x", null });
            Console.WriteLine($"{rounds} {faults}");
        }
    }
}
