import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongUnaryOperator;

/**
 * Shapes of code in which nearly all the time is in one small method, hot(), that gets inlined next
 * to others. Each runs on a thread that has its name. Every cold() is in the same compiled code.
 */
class Inlined {
    static final int WARM_UP = 30_000, SIZE = 20_000;

    static long cold(long x) {
        return x * 31 + (x >>> 7) + 5;
    }

    /** Beside library code that has safepoints, where the time used to go. */
    static class Neighbour {
        static long hot(long x, int n) {
            for (int i = 0; i < n; i++) x = x * x ^ i;
            return x;
        }

        static long round(long x, int n) {
            x = hot(x, n);
            return cold(x) + Long.toString(x).length();
        }
    }

    /** No check of any kind is left in it, and it is two calls down. */
    static class Constant {
        static long hot(long x) {
            for (int i = 0; i < 3000; i++) x = x * x ^ i;
            return x;
        }

        static long middle(long x) {
            return hot(x + 1) ^ 3;
        }

        static long round(long x, int n) {
            return cold(middle(cold(x)));
        }
    }

    /** Nested loops over arrays. */
    static class Matrix {
        static final double[][] CELLS = new double[200][200];

        static double hot(double[][] cells, int rows) {
            double sum = 0;
            for (int i = 0; i < rows; i++)
                for (int k = 0; k < cells[i].length; k++) sum += cells[i][k] * cells[k][i];
            return sum;
        }

        static long round(long x, int n) {
            return cold(x) + (long) hot(CELLS, 1 + n / 101);
        }
    }

    /** Called through an interface that has another implementation. */
    static class Interface {
        interface Digest { long hot(byte[] bytes, int n); }

        static class Fnv implements Digest {
            public long hot(byte[] bytes, int n) {
                long hash = 7;
                for (int i = 0; i < n; i++) hash = (hash ^ bytes[i]) * 0x100000001b3L;
                return hash;
            }
        }

        static class Other implements Digest {
            public long hot(byte[] bytes, int n) { return cold(n); }
        }

        static final byte[] BYTES = new byte[SIZE];
        static Digest digest = new Fnv(), other = new Other();

        static long round(long x, int n) {
            return cold(x + digest.hot(BYTES, n));
        }
    }

    /** The loop is the caller's, and the slow part has no loop of its own. */
    static class Straight {
        static double hot(double x) {
            return Math.sqrt(x / 3 + 2) / (x + 1) + Math.sqrt(x + 5);
        }

        static long round(long x, int n) {
            double y = x & 7;
            for (int i = 0; i < n; i++) y = hot(y);
            return cold((long) y);
        }
    }

    /** Under a lambda, beside collections. */
    static class Lambda {
        static final List<LongUnaryOperator> STEPS = new ArrayList<>();
        static final Map<Integer, Long> RESULTS = new HashMap<>();
        static int size;

        static {
            STEPS.add(x -> hot(x, size));
        }

        static long hot(long x, int n) {
            for (int i = 0; i < n; i++) x = x % 1_000_003 * 48_271 + i;
            return x;
        }

        static long round(long x, int n) {
            size = n;
            for (LongUnaryOperator step : STEPS) x = step.applyAsLong(x);
            RESULTS.put(1, x);
            return cold(x);
        }
    }

    /** Through a constant lambda, whose class the compiled code neither tests nor depends on. */
    static class Folded {
        static final LongUnaryOperator STEP = n -> hot((int) n);

        static long hot(int n) {
            long x = 3;
            for (int i = 0; i < n; i++) x = x * x + i;
            return x;
        }

        static long round(long x, int n) {
            return x + Long.toHexString(STEP.applyAsLong(n)).length();
        }
    }

    /** In a caller that never returns, which is compiled while it runs. */
    static class Endless {
        static volatile int size = 20;

        static long hot(String text, int n) {
            long sum = 0;
            for (int i = 0; i < n; i++) sum = sum * sum + (i & 1023);
            return sum + text.length();
        }

        static void run() {
            for (long i = 0; ; i++) {
                Stacks.sink = cold(hot("order " + i, size));
                if (i == 10 * WARM_UP) size = SIZE;
            }
        }
    }

    static void start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
    }

    interface Round { long run(long x, int n); }

    static void start(String name, Round round) {
        for (int i = 0; i < WARM_UP; i++) Stacks.sink = round.run(i, 20 + i % 50);
        start(name, () -> {
            for (long x = 1; ; ) Stacks.sink = x = round.run(x, SIZE);
        });
    }

    static void run() throws InterruptedException {
        start("Endless", Endless::run);
        while (Endless.size != SIZE) Thread.sleep(10);
        start("Constant", Constant::round);
        start("Matrix", Matrix::round);
        start("Neighbour", Neighbour::round);
        start("Interface", Interface::round);
        start("Straight", Straight::round);
        start("Lambda", Lambda::round);
        start("Folded", Folded::round);
        Stacks.ready();
        while (Stacks.running()) Thread.sleep(100);
    }
}
