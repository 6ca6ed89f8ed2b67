// Holds so many objects: Heap COUNT. Each line on standard input is answered with the longest time,
// in milliseconds, for which a thread that wakes every 5 ms has stood still since the last line.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Threading;

class Session
{
    public long Id;
    public byte[] Basket = new byte[24];
}

static class Heap
{
    static List<Session> sessions;
    static long longest;

    static void Tick()
    {
        for (long last = Stopwatch.GetTimestamp(); ;)
        {
            Thread.Sleep(5);
            long now = Stopwatch.GetTimestamp();
            Volatile.Write(ref longest, Math.Max(Volatile.Read(ref longest), now - last));
            last = now;
        }
    }

    static void Main(string[] args)
    {
        sessions = new List<Session>(int.Parse(args[0]) / 2);
        while (sessions.Count < sessions.Capacity)
            sessions.Add(new Session { Id = sessions.Count });
        GC.Collect();
        new Thread(Tick) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        while (Console.ReadLine() != null)
        {
            Thread.Sleep(50);
            Console.WriteLine(Interlocked.Exchange(ref longest, 0) * 1000 / Stopwatch.Frequency);
        }
    }
}
