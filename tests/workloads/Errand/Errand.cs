// Idle, but for errands: the line "First 300" burns that many milliseconds of CPU time in First.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

public static class Errand
{
    const MethodImplOptions Hot = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;
    const int ThreadCpuClock = 3;

    [DllImport("libc")] static extern int clock_gettime(int clock, long[] time);

    static readonly long[] time = new long[2];
    static long sink;

    static long UsedMs()
    {
        clock_gettime(ThreadCpuClock, time);
        return time[0] * 1000 + time[1] / 1000000;
    }

    [MethodImpl(Hot)]
    public static long Burn(long x, int milliseconds)
    {
        for (long end = UsedMs() + milliseconds; UsedMs() < end;)
            for (int i = 0; i < 200000; i++)
                x = x * 6364136223846793005 + i;
        return x;
    }

    [MethodImpl(Hot)] static long First(int milliseconds) => Burn(sink, milliseconds) + 1;
    [MethodImpl(Hot)] static long Second(int milliseconds) => Burn(sink, milliseconds) + 2;

    // An assembly that can be unloaded has its code in a mapping of its own.
    static long Fresh(int milliseconds)
    {
        var type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Fresh"), AssemblyBuilderAccess.RunAndCollect)
            .DefineDynamicModule("Fresh").DefineType("FreshCode");
        var code = type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static, typeof(long), Type.EmptyTypes)
            .GetILGenerator();
        code.Emit(OpCodes.Ldc_I8, sink);
        code.Emit(OpCodes.Ldc_I4, milliseconds);
        code.Emit(OpCodes.Call, typeof(Errand).GetMethod(nameof(Burn)));
        code.Emit(OpCodes.Not);
        code.Emit(OpCodes.Ret);
        return type.CreateType().GetMethod("Run").Invoke(null, null) as long? ?? 0;
    }

    static void Main()
    {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null; Console.WriteLine("done"))
        {
            string[] words = line.Split(' ');
            int milliseconds = int.Parse(words[1]);
            sink = words[0] == "First" ? First(milliseconds) : words[0] == "Fresh" ? Fresh(milliseconds) : Second(milliseconds);
        }
    }
}
