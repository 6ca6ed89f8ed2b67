// A test builds this twice, with a different Weight, to plant a regression in Tax.
using System;
using System.Runtime.CompilerServices;

static class Release
{
    const int Weight = 1;
    static long sink;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Price(long value)
    {
        for (int i = 0; i < 900000; i++) value = value * 31 + (value >> 7);
        return value;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Tax(long value)
    {
        for (int i = 0; i < 100000 * Weight; i++) value = value * 31 + (value >> 7);
        return value;
    }

    static void Main()
    {
        Console.WriteLine("ready");
        while (true) sink = Tax(Price(sink + 1));
    }
}
