import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Spends 70, 20 and 10 percent in three methods, in the way that its argument names. Each line of
 * input is answered with the rounds of work done and the faults seen.
 */
public class Guest {
    static final AtomicLong rounds = new AtomicLong(), faults = new AtomicLong();
    static volatile int unit = 500;
    static volatile long sink;

    static long seventy(long x, int count) {
        for (int i = 0; i < count; i++) x = x * 6364136223846793005L ^ x >>> 7;
        return x;
    }

    static long twenty(long x, int count) {
        for (int i = 0; i < count; i++) x = x * 6364136223846793005L ^ x >>> 7;
        return x;
    }

    static long ten(long x, int count) {
        for (int i = 0; i < count; i++) x = x * 6364136223846793005L ^ x >>> 7;
        return x;
    }

    static long work(long x, int count) {
        return ten(twenty(seventy(x, 7 * count), 2 * count), count);
    }

    static void split() {
        for (long expected = work(1, unit); ; )
            (work(1, unit) == expected ? rounds : faults).incrementAndGet();
    }

    /** It never returns, and all the time is its own. */
    static class Loop {
        static void run() {
            for (long x = 1; unit > 0; rounds.incrementAndGet()) {
                for (int i = 0, count = 10 * unit; i < count; i++) x = x * 6364136223846793005L ^ x >>> 7;
                sink = x;
            }
        }
    }

    public static void main(String[] args) throws Exception {
        Thread worker = new Thread(args[0].equals("loop") ? Loop::run : Guest::split, "the worker of this app");
        worker.setDaemon(true);
        worker.start();
        while (rounds.get() < 20000) Thread.sleep(10);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null) System.out.println(rounds + " " + faults);
    }
}
