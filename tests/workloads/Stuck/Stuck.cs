// Threads that never get their lock.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Stuck
{
    static readonly object Stock = new object(), Orders = new object();
    static readonly Barrier BothHold = new Barrier(2);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Sell()
    {
        lock (Stock)
        {
            BothHold.SignalAndWait();
            lock (Orders) { }
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Restock()
    {
        lock (Orders)
        {
            BothHold.SignalAndWait();
            lock (Stock) { }
        }
    }

    [DllImport("libc")]
    static extern int sleep(int seconds);

    static void Deadlock()
    {
        new Thread(Sell) { Name = "seller" }.Start();
        new Thread(Restock) { Name = "stocker" }.Start();
        while (BothHold.CurrentPhaseNumber == 0)
            Thread.Sleep(10);
        Thread.Sleep(300);
    }

    static void Main(string[] args)
    {
        if (args[0] == "deadlock")
            Deadlock();
        else
            new Thread(() => { while (true) sleep(1000); }).Start();
        Console.WriteLine("ready");
        Thread.Sleep(Timeout.Infinite);
    }
}
