import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MutableCallSite;

/** Three methods of one shape, whose code is thrown away, freed and compiled again in turn. */
class Recompile {
    static final MethodHandle[] VALUES = {
        MethodHandles.constant(int.class, 2000), MethodHandles.constant(int.class, 2001)
    };
    static final MutableCallSite SITE = new MutableCallSite(VALUES[0]);
    static final MethodHandle LENGTH = SITE.dynamicInvoker();

    static long spin(int length) {
        long x = length;
        for (int i = 0; i < length; i++) x = x * x + i;
        return x;
    }

    static long twin0() throws Throwable { return spin((int) LENGTH.invokeExact()); }
    static long twin1() throws Throwable { return spin((int) LENGTH.invokeExact()); }
    static long twin2() throws Throwable { return spin((int) LENGTH.invokeExact()); }

    static long only0() throws Throwable { return twin0(); }
    static long only1() throws Throwable { return twin1(); }
    static long only2() throws Throwable { return twin2(); }

    static void run() throws Throwable {
        for (int round = 0; Stacks.running(); round++) {
            for (int i = 0; i < 8000; i++)
                Stacks.sink = round % 3 == 0 ? only0() : round % 3 == 1 ? only1() : only2();
            SITE.setTarget(VALUES[(round + 1) % 2]);
            System.gc();
            if (round == 30) Stacks.ready();
        }
    }
}
