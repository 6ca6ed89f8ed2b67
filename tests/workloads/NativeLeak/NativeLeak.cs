// Native memory on request. "mix" leaks 30 MB beside 270 MB that is freed later, "spin" allocates
// until the end, and any other line names a function of allocators.c. Each is answered with "done".
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class NativeLeak
{
    const int Size = 1000;
    static readonly IntPtr[] held = new IntPtr[9 * 1000];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Leak()
    {
        for (int i = 0; i < held.Length / 9; i++)
            Marshal.AllocHGlobal(Size);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Borrow()
    {
        for (int i = 0; i < held.Length; i++)
            held[i] = Marshal.AllocHGlobal(Size);
    }

    static void Mix()
    {
        for (int round = 0; round < 30; round++)
        {
            Leak();
            Borrow();
            Thread.Sleep(round % 10 == 0 ? 250 : 50);
            foreach (var block in held)
                Marshal.FreeHGlobal(block);
        }
    }

    static void Spin()
    {
        while (true)
            Marshal.FreeHGlobal(Marshal.AllocHGlobal(Size));
    }

    delegate void Function();

    static void Main(string[] args)
    {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null; Console.WriteLine("done"))
        {
            if (line == "mix")
                Mix();
            else if (line == "spin")
                new Thread(Spin) { IsBackground = true }.Start();
            else
                Marshal.GetDelegateForFunctionPointer<Function>(NativeLibrary.GetExport(NativeLibrary.Load(args[0]), line))();
        }
    }
}
