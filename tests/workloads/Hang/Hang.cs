// A deadlock of two threads, a pool of equal waiters, a deep sleeper, and a thread that works in
// the method which the last line of input named. Each line is answered with the number of times
// that a sleep was cut short.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Hang
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;

    [DllImport("libc")] static extern int usleep(int microseconds);

    static readonly object left = new object(), right = new object();
    static readonly SemaphoreSlim jobs = new SemaphoreSlim(0), woken = new SemaphoreSlim(0);
    static readonly CountdownEvent holding = new CountdownEvent(2);
    static volatile string task = "rest";
    static long faults, sink;

    [MethodImpl(Kept)]
    static void LeftThenRight() { lock (left) { holding.Signal(); holding.Wait(); lock (right) sink++; } }

    [MethodImpl(Kept)]
    static void RightThenLeft() { lock (right) { holding.Signal(); holding.Wait(); lock (left) sink++; } }

    [MethodImpl(Kept)]
    static void AwaitJob() => jobs.Wait();

    [MethodImpl(Kept)]
    static void Nap() { while (true) faults += usleep(1000000000) == 0 ? 0 : 1; }

    [MethodImpl(Kept)]
    static void Descend(int depth) { if (depth > 0) Descend(depth - 1); else Thread.Sleep(-1); }

    [MethodImpl(Kept)]
    static void First() { for (int i = 0; i < 1000000; i++) sink += i; }

    [MethodImpl(Kept)]
    static void 二番目の非常に長い名前のメソッドで画面の幅を超えるものです() { for (int i = 0; i < 1000000; i++) sink -= i; }

    [MethodImpl(Kept)]
    static void Work()
    {
        while (true)
        {
            if (task == "first") First();
            else if (task == "second") 二番目の非常に長い名前のメソッドで画面の幅を超えるものです();
            else woken.Wait();
        }
    }

    static void Start(string name, ThreadStart body) => new Thread(body) { Name = name, IsBackground = true }.Start();

    static void Main()
    {
        Start("left", LeftThenRight);
        Start("right", RightThenLeft);
        for (int i = 0; i < 8; i++)
            Start($"pool-{i}", AwaitJob);
        Start("napper", Nap);
        Start("deep", () => Descend(4000));
        Start("w\u001b]0;x\u0007\u001b[2J界", Work);
        holding.Wait();
        Thread.Sleep(300);
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;)
        {
            task = line;
            woken.Release();
            Console.WriteLine(faults);
        }
    }
}
