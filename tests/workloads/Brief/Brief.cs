// Half of the work is done by threads that last about a millisecond.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

public static class Brief
{
    const MethodImplOptions Hot = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    static long sink;

    [MethodImpl(Hot)]
    static long Burn(long x)
    {
        for (int i = 0; i < 1000000; i++)
            x = x * 6364136223846793005 + i;
        return x;
    }

    [MethodImpl(Hot)] static void Passing() => sink = Burn(sink) + 1;
    [MethodImpl(Hot)] static void Lasting() => sink = Burn(sink) + 2;

    static void Main()
    {
        Console.WriteLine("ready");
        for (;; Lasting())
        {
            var thread = new Thread(Passing);
            thread.Start();
            thread.Join();
        }
    }
}
