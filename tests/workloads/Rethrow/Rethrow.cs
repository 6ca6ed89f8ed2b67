// For each line of input, throws 50 exceptions of each type, which are thrown again in every way.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.ExceptionServices;
using System.Threading.Tasks;

class Awaited : Exception { }
class Passed : Exception { }
class Dispatched : Exception { }
class Stored : Exception { }

static class Rethrow
{
    static async Task Fail() { await Task.Yield(); throw new Awaited(); }
    static async Task Load() { await Fail(); }
    static async Task Serve() { await Load(); }

    // No code throws this one: its first throw is the await in Receive().
    static async Task Receive() { await Task.FromException(new Stored()); }
    static async Task Relay() { await Receive(); }

    static async Task Handle()
    {
        try { await Serve(); } catch (Awaited) { }
        try { await Relay(); } catch (Stored) { }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Pass()
    {
        try { throw new Passed(); } catch (Passed) { Console.Write(""); throw; }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Dispatch()
    {
        ExceptionDispatchInfo caught;
        try { throw new Dispatched(); } catch (Dispatched e) { caught = ExceptionDispatchInfo.Capture(e); }
        caught.Throw();
    }

    static void Main()
    {
        Console.WriteLine("ready");
        while (Console.ReadLine() != null)
        {
            for (int i = 0; i < 50; i++)
            {
                Handle().Wait();
                try { Pass(); } catch (Passed) { }
                try { Dispatch(); } catch (Dispatched) { }
            }
            Console.WriteLine("done");
        }
    }
}
