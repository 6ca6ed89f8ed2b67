import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/** What Throughput.cs does, on the JVM. */
public class Throughput {
    static final int SLEEPERS = 20, DEPTH = 30, BUCKET_NS = 10, BUCKETS = 20000;
    static final int WORKERS = Runtime.getRuntime().availableProcessors();
    static final AtomicInteger STARTED = new AtomicInteger();
    static final AtomicLongArray PIECES = new AtomicLongArray(WORKERS * BUCKETS); // by duration
    static final long[] COUNTED = new long[WORKERS * BUCKETS];

    static long order(Map<String, Long> totals, long seed) {
        for (int i = 0; i < 100; i++) {
            for (int k = 0; k < 200; k++) seed = seed * 6364136223846793005L + 1442695040888963407L;
            String key = Long.toString(seed >>> 56);
            totals.merge(key, Long.parseLong(key), Long::sum);
        }
        return seed;
    }

    static long layer(int depth, Map<String, Long> totals, long seed) {
        return 1 + (depth == 0 ? order(totals, seed) : layer(depth - 1, totals, seed));
    }

    static void work() {
        Map<String, Long> totals = new HashMap<>();
        int first = STARTED.getAndIncrement() * BUCKETS;
        for (long seed = 1, last = System.nanoTime(); ; ) {
            seed = layer(DEPTH, totals, seed);
            long now = System.nanoTime();
            PIECES.incrementAndGet(first + (int) Math.min((now - last) / BUCKET_NS, BUCKETS - 1));
            last = now;
        }
    }

    static long newWork(int first) {
        long[] fresh = new long[BUCKETS];
        long count = 0;
        int median = 0;
        for (int i = 0; i < BUCKETS; i++) {
            count += fresh[i] = PIECES.get(first + i) - COUNTED[first + i];
            COUNTED[first + i] += fresh[i];
        }
        for (long below = 0; (below += fresh[median]) < count / 2; ) median++;
        return count * median * BUCKET_NS;
    }

    static void sleep() {
        while (true) LockSupport.parkNanos(100_000_000);
    }

    static void start(int count, Runnable job) {
        for (int i = 0; i < count; i++) {
            Thread thread = new Thread(job);
            thread.setDaemon(true);
            thread.start();
        }
    }

    public static void main(String[] args) throws Exception {
        start(WORKERS, Throughput::work);
        start(SLEEPERS, Throughput::sleep);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (long work = 0; input.readLine() != null; ) {
            long now = System.nanoTime();
            for (int first = 0; first < COUNTED.length; first += BUCKETS) work += newWork(first);
            System.out.println(work + " " + now);
        }
    }
}
