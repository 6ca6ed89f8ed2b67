// For each line of input it throws and collects an exact number of times.
using System;

static class MonoGauges
{
    static void Main()
    {
        Console.WriteLine("ready");
        while (Console.ReadLine() != null)
        {
            for (int i = 0; i < 300; i++)
                try { throw new InvalidOperationException(); } catch (InvalidOperationException) { }
            for (int i = 0; i < 7; i++)
                GC.Collect(0);
            for (int i = 0; i < 3; i++)
                GC.Collect();
            Console.WriteLine("done");
        }
    }
}
