// Parks threads in frames of many kinds, each with the only reference to one object in Held.
// Another has only the stale address of a large dead graph. Each line on standard input is answered
// with "alive", and end of input ends it.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Held
{
    class Local { }
    class Interior { public long Number; }
    class InStruct { }
    class BesideStackalloc { }
    class InCatch { }
    class InFinally { }
    class AboveFilter { }
    class AboveConstructor { }
    class InLongLoop { }
    class InLibrary { }
    class Waited { }
    class Recursive { }
    class Running { public volatile int Turns; }
}

class Dead
{
    public byte[] Body = new byte[200];
}

static class Frames
{
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;
    static volatile bool isParked;

    [MethodImpl(Apart)]
    static bool Park()
    {
        isParked = true;
        Thread.Sleep(Timeout.Infinite);
        return true;
    }

    [MethodImpl(Apart)]
    static T Make<T>() where T : new() => new T();

    [MethodImpl(Apart)]
    static void Use<T>(T value) { }

    static void Local()
    {
        var held = Make<Held.Local>();
        Park();
        Use(held);
    }

    [MethodImpl(Apart)]
    static ref long Field() => ref new Held.Interior().Number;

    static void Interior()
    {
        ref long number = ref Field();
        Park();
        number++;
    }

    [MethodImpl(Apart)]
    static void Passed((long, long, object, long) value)
    {
        Park();
        Use(value);
    }

    static void BesideStackalloc()
    {
        var held = Make<Held.BesideStackalloc>();
        Span<byte> bytes = stackalloc byte[100 + Environment.ProcessorCount];
        Park();
        Use(bytes[1]);
        Use(held);
    }

    [MethodImpl(Apart)]
    static void Throw() => throw new InvalidOperationException();

    static void InCatch()
    {
        var held = Make<Held.InCatch>();
        try { Throw(); }
        catch (InvalidOperationException) { Park(); }
        Use(held);
    }

    static void InFinally()
    {
        var held = Make<Held.InFinally>();
        try { Use(1); }
        finally { Park(); Use(held); }
    }

    static void AboveFilter()
    {
        var held = Make<Held.AboveFilter>();
        try { Throw(); }
        catch (InvalidOperationException) when (Park()) { Use(held); }
    }

    static class Slow
    {
        public static readonly bool Value;
        static Slow() => Value = Park();
    }

    [MethodImpl(Apart)]
    static bool ReadSlow() => Slow.Value;

    static void AboveConstructor()
    {
        var held = Make<Held.AboveConstructor>();
        ReadSlow();
        Use(held);
    }

    // With tiered compilation, it is replaced on the stack.
    static void InLongLoop()
    {
        var held = Make<Held.InLongLoop>();
        for (int i = 0; i < 1000000; i++)
            if (i == 900000)
                Park();
        Use(held);
    }

    static void InLibrary() =>
        new List<object> { null, Make<Held.InLibrary>() }.ForEach(_ => Park());

    static void Waited()
    {
        var held = Make<Held.Waited>();
        lock (held)
        {
            isParked = true;
            Monitor.Wait(held);
        }
    }

    static void Recurse(int depth)
    {
        var held = Make<Held.Recursive>();
        if (depth == 1)
            Park();
        else
            Recurse(depth - 1);
        Use(held);
    }

    [MethodImpl(Apart)]
    static int Turn(int turns) => turns % 7 == 0 ? Turn(turns + 1) + 1 : turns + 1;

    static void Run()
    {
        var held = Make<Held.Running>();
        isParked = true;
        while (true)
            held.Turns = Turn(held.Turns);
    }

    [MethodImpl(Apart)]
    static IntPtr AddressOfGarbage()
    {
        var graph = new List<Dead>();
        while (graph.Count < 20000)
            graph.Add(new Dead());
        return Marshal.ReadIntPtr(GCHandle.ToIntPtr(GCHandle.Alloc(graph, GCHandleType.Weak)));
    }

    static void Stale()
    {
        IntPtr address = AddressOfGarbage();
        Park();
        Use(address);
    }

    static void Start(ThreadStart work)
    {
        isParked = false;
        new Thread(work) { IsBackground = true }.Start();
        while (!isParked)
            Thread.Sleep(1);
    }

    static void Main(string[] args)
    {
        ThreadStart[] works =
        {
            Local, Interior, () => Passed((1, 2, Make<Held.InStruct>(), 3)), BesideStackalloc, InFinally,
            AboveConstructor, InLongLoop, InLibrary, Waited, () => Recurse(100), Stale,
        };
        foreach (var work in works)
            Start(work);
        if (Array.IndexOf(args, "handlers") >= 0)
        {
            Start(InCatch);
            Start(AboveFilter);
        }
        if (Array.IndexOf(args, "running") >= 0)
            Start(Run);
        Console.WriteLine("ready");
        while (Console.ReadLine() != null)
            Console.WriteLine("alive");
        GC.KeepAlive(args);
    }
}
