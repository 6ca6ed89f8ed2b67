// A thread-per-connection server: 220 threads that nearly always sleep, each time at the end of
// one of 8 * 8 * 8 * 8 call paths. It runs until its standard input closes.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Server
{
    sealed class Connection
    {
        const int Depth = 4;
        const MethodImplOptions KeepFrame = MethodImplOptions.NoInlining;

        readonly Random random;
        readonly Func<int, long>[] steps;

        public Connection(int seed)
        {
            random = new Random(seed);
            steps = new Func<int, long>[] { Parse, Authorize, Route, Query, Cache, Render, Audit, Reply };
        }

        public void Serve()
        {
            while (true)
                Next(Depth);
        }

        // Adding to the result keeps each call from being a tail call, which would drop its frame.
        [MethodImpl(KeepFrame)] long Parse(int left) => Next(left) + 1;
        [MethodImpl(KeepFrame)] long Authorize(int left) => Next(left) + 2;
        [MethodImpl(KeepFrame)] long Route(int left) => Next(left) + 3;
        [MethodImpl(KeepFrame)] long Query(int left) => Next(left) + 4;
        [MethodImpl(KeepFrame)] long Cache(int left) => Next(left) + 5;
        [MethodImpl(KeepFrame)] long Render(int left) => Next(left) + 6;
        [MethodImpl(KeepFrame)] long Audit(int left) => Next(left) + 7;
        [MethodImpl(KeepFrame)] long Reply(int left) => Next(left) + 8;

        [MethodImpl(KeepFrame)]
        long Next(int left)
        {
            if (left > 0)
                return steps[random.Next(steps.Length)](left - 1) + 1;
            Thread.Sleep(random.Next(200, 1500));
            return Compute(random.Next(200_000)) + 1;
        }

        [MethodImpl(KeepFrame)]
        static long Compute(int rounds)
        {
            long hash = 0;
            for (int i = 0; i < rounds; i++)
                hash = hash * 6364136223846793005 + i;
            return hash;
        }
    }

    static class Program
    {
        static void Main()
        {
            for (int seed = 0; seed < 220; seed++)
                new Thread(new Connection(seed).Serve) { IsBackground = true }.Start();
            Console.WriteLine("ready");
            Console.In.ReadToEnd();
        }
    }
}
