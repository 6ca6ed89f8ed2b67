// Leaks sessions in the ways that its arguments name: Hoard COUNT WAY...
// Each line on standard input is answered with "alive", and end of input ends it.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;

namespace Shop
{
    class Session
    {
        public byte[] Basket = new byte[200];
        public void OnChanged(object sender, EventArgs e) => Basket[0]++;
    }

    class Node
    {
        public Node Next;
    }

    class Upload
    {
        public byte[] Body = new byte[200];
        ~Upload() => Body = null;
    }

    class Blocker
    {
        public static readonly ManualResetEventSlim Entered = new ManualResetEventSlim();

        ~Blocker()
        {
            Entered.Set();
            Thread.Sleep(Timeout.Infinite);
        }
    }

    struct Shelf
    {
        public long Number;
        public List<Session> Sessions;
    }

    static class Store
    {
        public static List<Session> Sessions;
        public static Shelf Shelf;
        public static Node Chain;
        public static Session[,] Grid;
        public static byte[] Pinned;
        [ThreadStatic] public static List<Session> PerThread;
        public static ThreadLocal<List<Session>> Local;
        public static ConditionalWeakTable<object, Session[]> Attached;
        public static object Key, Plugin;
        public static WeakReference Weak;
    }

    static class Bus
    {
        public static event EventHandler Changed;
        public static void Raise() => Changed?.Invoke(null, EventArgs.Empty);
    }

    static class Cache
    {
        public static Dictionary<int, Session> Entries;
    }

    static class Pool<T>
    {
        public static ConcurrentQueue<T> Idle;
    }

    static class Hoard
    {
        static int count;

        static List<Session> Sessions()
        {
            var sessions = new List<Session>(count);
            for (int i = 0; i < count; i++)
                sessions.Add(new Session());
            return sessions;
        }

        static void OnThread(Action<Action> work)
        {
            var done = new ManualResetEventSlim();
            new Thread(() => work(() => { done.Set(); Thread.Sleep(Timeout.Infinite); })) { IsBackground = true }.Start();
            done.Wait();
        }

        // On a thread that ends, so that no stack keeps a stale address.
        static void Apart(Action work)
        {
            var thread = new Thread(() => work());
            thread.Start();
            thread.Join();
        }

        // Only the object that it returns keeps the copy of this assembly, and its statics, alive.
        static object LoadPlugin()
        {
            if (!RuntimeFeature.IsDynamicCodeSupported)
                return null;
            var context = new AssemblyLoadContext("plugin", isCollectible: true);
            var copy = context.LoadFromStream(System.IO.File.OpenRead(typeof(Hoard).Assembly.Location));
            const BindingFlags Hidden = BindingFlags.Static | BindingFlags.NonPublic;
            copy.GetType("Shop.Hoard").GetField(nameof(count), Hidden).SetValue(null, count);
            copy.GetType("Shop.Hoard").GetMethod(nameof(Leak), Hidden).Invoke(null, new object[] { "list" });
            context.Unload();
            return Activator.CreateInstance(copy.GetType("Shop.Node"));
        }

        static void Churn()
        {
            var random = new Random(1);
            var recent = new object[20000];
            for (long i = 0; ; i++)
            {
                int slot = random.Next(recent.Length);
                recent[slot] = i % 5000 == 0 ? new object[20000] : i % 2 == 0 ? (object)new string('x', slot % 90) : new Node();
                if (i % 200000 == 0)
                    GC.Collect(2, GCCollectionMode.Forced, blocking: false);
                if (i % 10000 == 0)
                    Thread.Sleep(5);
            }
        }

        static void Leak(string way)
        {
            switch (way)
            {
                case "list": Store.Sessions = Sessions(); break;
                case "struct": Store.Shelf = new Shelf { Number = 1, Sessions = Sessions() }; break;
                case "generic": Pool<Session>.Idle = new ConcurrentQueue<Session>(Sessions()); break;
                case "event": Sessions().ForEach(session => Bus.Changed += session.OnChanged); Bus.Raise(); break;
                case "cache":
                    Cache.Entries = new Dictionary<int, Session>();
                    Sessions().ForEach(session => Cache.Entries.Add(Cache.Entries.Count, session));
                    break;
                case "threadstatic": OnThread(park => { Store.PerThread = Sessions(); park(); GC.KeepAlive(Store.PerThread); }); break;
                case "threadlocal":
                    Store.Local = new ThreadLocal<List<Session>>();
                    OnThread(park => { Store.Local.Value = Sessions(); park(); });
                    break;
                case "stack": OnThread(park => { var sessions = Sessions(); park(); GC.KeepAlive(sessions); }); break;
                case "timer":
                    foreach (Session session in Sessions())
                    {
                        var timer = new System.Timers.Timer(3_600_000);
                        timer.Elapsed += session.OnChanged;
                        timer.Start();
                    }
                    break;
                case "finalizer":
                    Apart(() => new Blocker());
                    GC.Collect();
                    Blocker.Entered.Wait();
                    Apart(() => { for (int i = 0; i < count; i++) new Upload(); });
                    break;
                case "handle": GCHandle.Alloc(Sessions()); break;
                case "dependent":
                    Store.Attached = new ConditionalWeakTable<object, Session[]>();
                    Store.Attached.Add(Store.Key = new object(), Sessions().ToArray());
                    break;
                case "grid":
                    Store.Grid = new Session[count, 1];
                    for (int i = 0; i < count; i++)
                        Store.Grid[i, 0] = new Session();
                    break;
                case "pinned": Store.Pinned = 
#if NET5_0_OR_GREATER
                    GC.AllocateArray<byte>(count * 200, pinned: true);
#else
                    new byte[count * 200];
#endif
                    break;
                case "chain":
                    for (int i = 0; i < count; i++)
                        Store.Chain = new Node { Next = Store.Chain };
                    break;
                case "churn": new Thread(Churn) { IsBackground = true }.Start(); break;
                case "plugin": Store.Plugin = LoadPlugin(); break;
                case "weak": break;
                default: throw new ArgumentException(way);
            }
        }

        static void Main(string[] args)
        {
            count = int.Parse(args[0]);
            for (int i = 1; i < args.Length; i++)
                Apart(() => Leak(args[i]));
            GC.Collect();
            // Garbage that no GC has seen yet.
            if (Array.IndexOf(args, "weak") > 0)
                Apart(() => Store.Weak = new WeakReference(Sessions()));
            Console.WriteLine("ready");
            while (Console.ReadLine() != null)
                Console.WriteLine("alive");
            GC.KeepAlive(new object[] { Store.Sessions, Store.Shelf, Store.Chain, Store.Grid, Store.Pinned, Store.Local,
                                        Store.Attached, Store.Key, Store.Plugin, Store.Weak, Cache.Entries, Pool<Session>.Idle });
        }
    }
}
