import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.locks.LockSupport;

/** What Pieces.cs does, on the JVM. */
public class Pieces {
    static final int SLEEPERS = 20, DEPTH = 30, STEPS = 100;
    static final int INTERRUPTED_NS = 2000, PREEMPTED_NS = 200000;
    static final long[] TABLE = new long[1 << 12];
    static long pieces, lost;

    static long piece(long seed) {
        for (int i = 0; i < STEPS; i++) {
            seed = seed * 6364136223846793005L + 1442695040888963407L;
            seed ^= TABLE[(int) (seed >>> 52)]++;
        }
        return seed;
    }

    static long work(long nanoseconds) {
        pieces = lost = 0;
        for (long seed = 1, last = System.nanoTime(); nanoseconds > 0; ) {
            seed = piece(seed);
            long now = System.nanoTime();
            if (now - last < INTERRUPTED_NS) {
                nanoseconds -= now - last;
                pieces++;
            } else if (now - last < PREEMPTED_NS) {
                lost += now - last;
            }
            last = now;
        }
        return pieces;
    }

    static long layer(int depth, long nanoseconds) {
        return 1 + (depth == 0 ? work(nanoseconds) : layer(depth - 1, nanoseconds));
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < SLEEPERS; i++) {
            Thread sleeper = new Thread(() -> { while (true) LockSupport.park(); });
            sleeper.setDaemon(true);
            sleeper.start();
        }
        for (int i = 0; i < 20000; i++) layer(DEPTH, 1000);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            layer(DEPTH, Long.parseLong(line));
            System.out.println(pieces + " " + lost);
        }
    }
}
