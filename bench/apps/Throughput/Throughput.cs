// Keeps every processor busy with parsing, hashing and allocation, under stacks of some depth,
// beside threads that sleep. To each line of input it answers with the work done so far and the
// time, both in nanoseconds. Each piece of work counts as the median piece took since the last
// line, which cancels the drift in a shared processor's speed.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Throughput
{
    static class Program
    {
        const int Sleepers = 20, Depth = 30, BucketNs = 10, Buckets = 20000;
        static readonly long[] pieces = new long[Environment.ProcessorCount * Buckets]; // by duration
        static readonly long[] counted = new long[pieces.Length];

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Order(Dictionary<string, long> totals, long seed)
        {
            for (int i = 0; i < 100; i++)
            {
                for (int k = 0; k < 200; k++)
                    seed = seed * 6364136223846793005 + 1442695040888963407;
                string key = ((ulong)seed >> 56).ToString();
                totals[key] = totals.GetValueOrDefault(key) + long.Parse(key);
            }
            return seed;
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long Layer(int depth, Dictionary<string, long> totals, long seed) =>
            1 + (depth == 0 ? Order(totals, seed) : Layer(depth - 1, totals, seed));

        static void Work(object index)
        {
            var totals = new Dictionary<string, long>();
            for (long seed = 1, last = Stopwatch.GetTimestamp(); ;)
            {
                seed = Layer(Depth, totals, seed);
                long now = Stopwatch.GetTimestamp();
                pieces[(int)index * Buckets + Math.Min((now - last) / BucketNs, Buckets - 1)]++;
                last = now;
            }
        }

        static long NewWork(int first)
        {
            var fresh = new long[Buckets];
            long count = 0, median = 0;
            for (int i = 0; i < Buckets; i++)
            {
                count += fresh[i] = Volatile.Read(ref pieces[first + i]) - counted[first + i];
                counted[first + i] += fresh[i];
            }
            for (long below = 0; (below += fresh[median]) < count / 2;)
                median++;
            return count * median * BucketNs;
        }

        static void Sleep()
        {
            while (true)
                Thread.Sleep(100);
        }

        static void Main()
        {
            for (int i = 0; i < Environment.ProcessorCount; i++)
                new Thread(Work) { IsBackground = true }.Start(i);
            for (int i = 0; i < Sleepers; i++)
                new Thread(Sleep) { IsBackground = true }.Start();
            Console.WriteLine("ready");
            for (long work = 0; Console.ReadLine() != null;)
            {
                long now = Stopwatch.GetTimestamp();
                for (int first = 0; first < pieces.Length; first += Buckets)
                    work += NewWork(first);
                Console.WriteLine($"{work} {now}");
            }
        }
    }
}
