// Known numbers of runtime events, and known stacks. This compiles with mcs for Mono too.
#pragma warning disable 414, 649 // Some fields only take room.
using System;
using System.Collections.Generic;
using System.Diagnostics.Tracing;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Tally
{
    class CountedException : Exception
    {
        public CountedException(string message) : base(message) { }
    }

    [EventSource(Name = "Tally-Events")]
    class Events : EventSource
    {
        public static readonly Events Log = new Events();
        public void Note() => WriteEvent(1);
    }

    class Parcel
    {
        public long A, B, C, D, E, F;
    }

    static class Program
    {
        const MethodImplOptions Kept = MethodImplOptions.NoInlining;
        static long sink;
        static object kept;

        [DllImport("libc")] static extern int execv(string path, string[] arguments);

        // Does what its arguments say and exits, or with none, what each line of input says.
        static int Main(string[] args)
        {
            Console.WriteLine("ready");
            if (args.Length > 0)
                return Do(args);
            for (string line; (line = Console.ReadLine()) != null; Console.WriteLine("done"))
                Do(line.Split(' '));
            return 0;
        }

        [MethodImpl(Kept)]
        static int Do(string[] words)
        {
            for (int i = 0; i < words.Length; i += 2)
            {
                int count = int.Parse(words[i + 1]);
                switch (words[i])
                {
                    case "collect": Repeat(count, GC.Collect); break;
                    case "throw": Repeat(count, Throw); break;
                    case "threads": Repeat(count, RunThread); break;
                    case "contend": Repeat(count, Contend); break;
                    case "note": Repeat(count, Events.Log.Note); break;
                    case "allocate": Allocate(count); break;
                    case "split": Repeat(count, Split); break;
                    case "shapes": Repeat(count, Shapes); break;
                    case "dynamic": Dynamic(count); break;
                    case "exec": return execv("/bin/sh", new[] { "sh", "-c", "echo done; read x", null });
                    case "exit": return count;
                }
            }
            return 0;
        }

        [MethodImpl(Kept)]
        static void Repeat(int count, Action action)
        {
            while (count-- > 0)
                action();
        }

        static void Throw()
        {
            try { throw new CountedException("d\u00e9j\u00e0 vu \u20ac\U0001F525"); }
            catch (CountedException) { }
        }

        static void RunThread()
        {
            var thread = new Thread(() => { });
            thread.Start();
            thread.Join();
        }

        // One thread waits at least 20 ms for a lock.
        static void Contend()
        {
            var gate = new object();
            var thread = new Thread(() => { lock (gate) { } });
            lock (gate)
            {
                thread.Start();
                while (thread.ThreadState != ThreadState.WaitSleepJoin)
                    Thread.Sleep(1);
                Thread.Sleep(20);
            }
            thread.Join();
        }

        // A Parcel takes 64 bytes.
        static void Allocate(int megabytes)
        {
            for (long i = 0; i < megabytes * 1000000L / 64; i++)
                kept = new Parcel();
        }

        [MethodImpl(Kept)]
        static void Burn(int units)
        {
            long x = sink;
            for (long i = 0; i < units * 20000L; i++)
                x = x * 6364136223846793005 + i;
            sink = x;
        }

        [MethodImpl(Kept)] static void Seventy() { Burn(70); sink++; }
        [MethodImpl(Kept)] static void Twenty() { Burn(20); sink++; }
        [MethodImpl(Kept)] static void Ten() { Burn(10); sink++; }
        [MethodImpl(Kept)] static void Split() { Seventy(); Twenty(); Ten(); sink++; }

        // Frames of every form: tiny, large, with handlers, generic, precompiled, and through stubs.
        static void Shapes()
        {
            var table = new Dictionary<string, int>();
            for (int i = 0; i < 2000; i++)
                table[i.ToString()] = Tiny(i);
            var keys = new List<string>(table.Keys);
            keys.Sort((a, b) => string.CompareOrdinal(b, a));
            Box<string>.Hold(keys, new double[1], ref sink);
            foreach (int item in Items())
                Repeat(20, Throw);
        }

        [MethodImpl(Kept)] static int Tiny(int i) => i + 1;

        static IEnumerable<int> Items()
        {
            Burn(10);
            yield return 1;
        }

        struct Kilobyte { public Line A, B, C, D, E, F, G, H; }
        struct Line { public decimal A, B, C, D, E, F, G, H; }

        static class Box<T>
        {
            [MethodImpl(Kept)]
            public static void Hold(List<T> items, double[] weights, ref long total)
            {
                try { Large(new Kilobyte[12]); }
                finally { Burn(10); }
            }
        }

        [MethodImpl(Kept)]
        static void Large(Kilobyte[] all)
        {
            Kilobyte a = all[0], b = all[1], c = all[2], d = all[3], e = all[4], f = all[5];
            Burn(10);
            all[6] = a; all[7] = b; all[8] = c; all[9] = d; all[10] = e; all[11] = f;
        }

        // Each method is named after its number. Only the last one does much.
        static void Dynamic(int count)
        {
            for (int i = 1; i <= count; i++)
            {
                var method = new DynamicMethod("Made" + i, null, new[] { typeof(int) }, typeof(Program), true);
                ILGenerator il = method.GetILGenerator();
                il.Emit(OpCodes.Ldarg_0);
                il.Emit(OpCodes.Call, ((Action<int>)Burn).Method);
                il.Emit(OpCodes.Ldarg_0);
                il.Emit(OpCodes.Pop);
                il.Emit(OpCodes.Ret);
                ((Action<int>)method.CreateDelegate(typeof(Action<int>)))(i == count ? 20000 : 0);
                if (i % 1000 == 0)
                {
                    GC.Collect();
                    GC.WaitForPendingFinalizers();
                }
            }
        }
    }
}
