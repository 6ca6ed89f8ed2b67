// For each line of input, works for that many nanoseconds, in pieces of under a microsecond. It
// answers with the number of pieces, and the time of those that were interrupted, which does not
// count as work. A far longer gap means that another thread had the processor, and is left out.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Pieces
{
    static class Program
    {
        const int Sleepers = 20, Depth = 30, Steps = 100, InterruptedNs = 2000, PreemptedNs = 200000;
        static readonly long[] table = new long[1 << 12];
        static long pieces, lost;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Piece(long seed)
        {
            for (int i = 0; i < Steps; i++)
            {
                seed = seed * 6364136223846793005 + 1442695040888963407;
                seed ^= table[(ulong)seed >> 52]++;
            }
            return seed;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Work(long nanoseconds)
        {
            pieces = lost = 0;
            for (long seed = 1, last = Stopwatch.GetTimestamp(); nanoseconds > 0;)
            {
                seed = Piece(seed);
                long now = Stopwatch.GetTimestamp();
                if (now - last < InterruptedNs)
                {
                    nanoseconds -= now - last;
                    pieces++;
                }
                else if (now - last < PreemptedNs)
                    lost += now - last;
                last = now;
            }
            return pieces;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Layer(int depth, long nanoseconds) =>
            1 + (depth == 0 ? Work(nanoseconds) : Layer(depth - 1, nanoseconds));

        static void Main()
        {
            for (int i = 0; i < Sleepers; i++)
                new Thread(() => Thread.Sleep(Timeout.Infinite)) { IsBackground = true }.Start();
            for (int i = 0; i < 20000; i++)
                Layer(Depth, 20000);
            Console.WriteLine("ready");
            for (string line; (line = Console.ReadLine()) != null;)
            {
                Layer(Depth, long.Parse(line));
                Console.WriteLine($"{pieces} {lost}");
            }
        }
    }
}
