import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.IntConsumer;

/** Services with one thing wrong each, and one with nothing wrong. */
public class Trouble {
    static final class Ledger {}

    static final Ledger GATE = new Ledger();
    static final ExecutorService POOL = Executors.newFixedThreadPool(4);
    static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);
    static volatile Object kept;
    static volatile long sum;

    static void sleep(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void compute(int rounds) {
        long x = sum;
        for (int i = 0; i < rounds; i++) {
            x = x * 6364136223846793005L + i;
        }
        sum = x;
    }

    static void makeBuffers() {
        for (int i = 0; i < 100; i++) {
            kept = new byte[30000];
        }
    }

    static void updateLedger() {
        synchronized (GATE) {
            sleep(12);
        }
        sleep(1);
    }

    static void parse() {
        throw new NumberFormatException("not a <price>");
    }

    static void tryParse() {
        try {
            parse();
        } catch (NumberFormatException e) {
            kept = e;
        }
    }

    static void handleRequest() {
        CompletableFuture<Integer> reply = new CompletableFuture<>();
        TIMER.schedule(() -> reply.complete(1), 100, TimeUnit.MILLISECONDS);
        sum += reply.join();
    }

    /** A little of everything, as any service has. */
    static void serve(int request) {
        compute(1000000);
        synchronized (GATE) {
            kept = new byte[20000];
        }
        if (request % 10 == 0) {
            tryParse();
        }
    }

    static void vary(int round) {
        makeBuffers();
        kept = new byte[2000000];
        tryParse();
        if (round % 50 == 0) {
            System.gc();
        }
        sleep(5);
    }

    static void repeat(String name, int threads, IntConsumer action) {
        for (int i = 0; i < threads; i++) {
            new Thread(() -> {
                for (int round = 0; ; round++) {
                    action.accept(round);
                }
            }, name).start();
        }
    }

    public static void main(String[] args) {
        switch (args[0]) {
            case "storm":
                repeat("maker", 1, round -> makeBuffers());
                break;
            case "lock":
                repeat("clerk", 4, round -> updateLedger());
                break;
            case "exceptions":
                repeat("parser", 1, round -> { tryParse(); compute(10000); });
                break;
            case "starvation":
                repeat("listener", 1, round -> { POOL.execute(Trouble::handleRequest); sleep(5); });
                break;
            case "healthy":
                repeat("listener", 1, round -> { POOL.execute(() -> serve(round)); sleep(10); });
                break;
            case "varied":
                repeat("maker", 1, Trouble::vary);
                repeat("clerk", 3, round -> updateLedger());
                break;
            default:
                throw new IllegalArgumentException(args[0]);
        }
        System.out.println("ready");
    }
}
