// Known amounts of allocation, waiting and throwing, and deep stacks whose roots are known.
// Each line of input names jobs. The answer is "done", and what the jobs measured as NAME=NUMBER.
#pragma warning disable 649 // Some fields only take room.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Kinds
{
    class Parcel
    {
        public long A, B, C, D, E, F;
    }

    class Crate<T>
    {
        public T A, B, C, D;
    }

    class Refused : Exception { }

    // Each Link<T> has code of its own, so a chain of them is deep and has no recursion.
    interface ILink
    {
        void Call(int depth);
    }

    struct Link<T> : ILink where T : struct
    {
        [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
        public void Call(int depth)
        {
            if (depth % 10 == 0)
                Program.Spin(4);
            if (depth > 0)
                Program.Links[depth - 1].Call(depth - 1);
        }
    }

    static class Program
    {
        const MethodImplOptions Kept = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;
        const int Depth = 150;
        public static readonly List<ILink> Links = new List<ILink>();
        static readonly SortedDictionary<string, long> measured = new SortedDictionary<string, long>();
        static readonly object gate = new object(), forever = new object();
        static readonly SemaphoreSlim semaphore = new SemaphoreSlim(1);
        static readonly ReaderWriterLockSlim shared = new ReaderWriterLockSlim();
        static object kept;
        static Parcel nothing;
        static long sink;

        static void Main(string[] args)
        {
            Console.WriteLine("ready");
            foreach (string job in args)
                Do(job);
            for (string line; args.Length == 0 && (line = Console.ReadLine()) != null; measured.Clear())
            {
                foreach (string job in line.Split(' '))
                    Do(job);
                string answer = "done";
                foreach (var pair in measured)
                    answer += " " + pair.Key + "=" + pair.Value;
                Console.WriteLine(answer);
            }
        }

        static void Do(string job)
        {
            switch (job)
            {
                case "allocate": Allocate(); break;
                case "contend": Contend(); break;
                case "throw": Throw(); break;
                case "spin": Spin(300); break;
                case "pause": Thread.Sleep(500); break;
                case "collect": GC.Collect(); break;
                case "stick": Stick(); break;
                case "link": MakeLinks(); break;
                case "descend": OnThread(FromLeft); OnThread(FromRight); OnThread(FromBoth); break;
                case "recurse": OnThread(() => Recurse(Depth)); break;
                default: throw new ArgumentException(job);
            }
        }

        static void Add(string name, long amount) =>
            measured[name] = amount + (measured.TryGetValue(name, out long sum) ? sum : 0);

        static void OnThread(ThreadStart work)
        {
            var thread = new Thread(work);
            thread.Start();
            thread.Join();
        }

        [MethodImpl(Kept)]
        public static void Spin(int ms)
        {
            for (long end = Stopwatch.GetTimestamp() + ms * (Stopwatch.Frequency / 1000); Stopwatch.GetTimestamp() < end;)
                for (int i = 0; i < 2000; i++)
                    sink += i;
        }

        static void Allocate()
        {
            foreach (Action make in new Action[] { MakeParcels, MakeCrates, MakeBuffers, MakeTables })
            {
                long before = GC.GetAllocatedBytesForCurrentThread();
                make();
                Add(make.Method.Name, GC.GetAllocatedBytesForCurrentThread() - before);
            }
        }

        [MethodImpl(Kept)]
        static void MakeParcels()
        {
            for (int i = 0; i < 3000000; i++)
                kept = new Parcel();
        }

        [MethodImpl(Kept)]
        static void MakeCrates()
        {
            for (int i = 0; i < 2000000; i++)
                kept = new Crate<long>();
        }

        // About as large as the distance between two samples, where a wrong weight shows most.
        [MethodImpl(Kept)]
        static void MakeBuffers()
        {
            for (int i = 0; i < 2000; i++)
                kept = new byte[80000];
        }

        [MethodImpl(Kept)]
        static void MakeTables()
        {
            for (int i = 0; i < 30; i++)
                kept = new long[250000];
        }

        [MethodImpl(Kept)] static void TakeMonitor() { lock (gate) { } }
        [MethodImpl(Kept)] static void TakeSemaphore() { semaphore.Wait(); semaphore.Release(); }
        [MethodImpl(Kept)] static void TakeWriter() { shared.EnterWriteLock(); shared.ExitWriteLock(); }
#if NET9_0_OR_GREATER
        static readonly Lock modern = new Lock();
        [MethodImpl(Kept)] static void TakeLock() { lock (modern) { } }
#endif

        static void Contend()
        {
            Race(TakeMonitor, "TakeMonitor", () => Monitor.Enter(gate), () => Monitor.Exit(gate));
            Race(TakeSemaphore, "TakeSemaphore", semaphore.Wait, () => semaphore.Release());
            Race(TakeWriter, "TakeWriter", shared.EnterReadLock, shared.ExitReadLock);
#if NET9_0_OR_GREATER
            Race(TakeLock, "TakeLock", modern.Enter, modern.Exit);
#endif
            Idle();
        }

        // To the runtime, a thread that yields while it spins is asleep too. The kernel knows better.
        static bool IsAsleep(Thread main) =>
            (main.ThreadState & System.Threading.ThreadState.WaitSleepJoin) != 0 &&
            System.IO.File.ReadAllText("/proc/self/stat").Contains(") S ");

        // The other thread keeps the lock for 60 ms from when this one is asleep.
        static void Race(Action take, string name, Action enter, Action exit)
        {
            Thread waiter = Thread.CurrentThread;
            for (int i = 0; i < 3; i++)
            {
                int step = 0;
                var holder = new Thread(() =>
                {
                    enter();
                    Volatile.Write(ref step, 1);
                    while (Volatile.Read(ref step) < 2 || !IsAsleep(waiter))
                        Thread.Sleep(1);
                    Thread.Sleep(60);
                    exit();
                });
                holder.Start();
                while (Volatile.Read(ref step) < 1)
                    Thread.Sleep(1);
                Volatile.Write(ref step, 2);
                var watch = Stopwatch.StartNew();
                take();
                Add(name, watch.Elapsed.Ticks * 100);
                holder.Join();
            }
        }

        [MethodImpl(Kept)]
        static void Idle()
        {
            new BlockingCollection<int>().TryTake(out _, 30);
            new ManualResetEvent(false).WaitOne(30);
            lock (gate)
                Monitor.Wait(gate, 30);
        }

        [MethodImpl(Kept)] static void TakeForever() { lock (forever) { } }

        static void Stick()
        {
            Monitor.Enter(forever);
            var thread = new Thread(TakeForever) { IsBackground = true };
            thread.Start();
            while ((thread.ThreadState & System.Threading.ThreadState.WaitSleepJoin) == 0)
                Thread.Sleep(1);
        }

        [MethodImpl(Kept)] static void Refuse() => throw new Refused();
        [MethodImpl(Kept)] static void Stumble() => sink += nothing.A;

        static void Throw()
        {
            for (int i = 0; i < 300; i++)
                try { Refuse(); } catch (Refused) { }
            for (int i = 0; i < 40; i++)
                try { Stumble(); } catch (NullReferenceException) { }
        }

        static void MakeLinks()
        {
            // Pairs of types give enough distinct ones without nesting them deeply.
            Type[] parts = { typeof(byte), typeof(sbyte), typeof(short), typeof(ushort), typeof(int), typeof(uint), typeof(long),
                             typeof(ulong), typeof(float), typeof(double), typeof(char), typeof(bool), typeof(decimal) };
            foreach (Type first in parts)
                foreach (Type second in parts)
                    Links.Add((ILink)Activator.CreateInstance(
                        typeof(Link<>).MakeGenericType(typeof(KeyValuePair<,>).MakeGenericType(first, second))));
            Links[Depth].Call(Depth);
        }

        [MethodImpl(Kept)] static void Descend() { for (int i = 0; i < 4; i++) Links[Depth].Call(Depth); }
        [MethodImpl(Kept)] static void FromLeft() => Descend();
        [MethodImpl(Kept)] static void FromRight() => Descend();
        [MethodImpl(Kept)] static void ByDay() => Descend();
        [MethodImpl(Kept)] static void ByNight() => Descend();
        [MethodImpl(Kept)] static void FromBoth() { ByDay(); ByNight(); }

        [MethodImpl(Kept)]
        static void Recurse(int depth)
        {
            Spin(2);
            if (depth > 0)
                Recurse(depth - 1);
        }
    }
}
