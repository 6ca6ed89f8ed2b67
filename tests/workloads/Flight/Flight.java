import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Random;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Timespan;

/** Does what each line of its input says, and answers with what it measured of itself. */
public class Flight {
    static final long LIFE_MS = 180_000;
    static final Object MONITOR = new Ledger();
    static final ReentrantLock LOCK = new ReentrantLock();
    static final Random DICE = new Random(1);
    static final java.util.List<byte[]> HOARD = new java.util.ArrayList<>();
    static volatile Object kept;
    static volatile long sink;

    static class Ledger {}

    static class Declined extends IllegalStateException {
        Declined() {
            super("declined");
        }
    }

    @Name("shop.Order")
    static class Order extends Event {
        int number;
        long total;
        short change;
        byte grade;
        char mark;
        float weight;
        double price;
        boolean paid;
        String customer;
        String missing;
        Class<?> kind;

        @Timespan(Timespan.MILLISECONDS)
        long patience;
    }

    // Each has its own loop with a safepoint poll, so that every JDK can tell them apart.
    static void seventy() {
        for (long i = 0; i < 700_000; i++) sink += i;
    }

    static void twenty() {
        for (long i = 0; i < 200_000; i++) sink += i;
    }

    static void ten() {
        for (long i = 0; i < 100_000; i++) sink += i;
    }

    static void spin(int depth) {
        if (depth > 0) spin(depth - 1);
        while (true) {
            seventy();
            twenty();
            ten();
        }
    }

    static void allocateBytes() {
        for (int i = 0; i < 16; i++) kept = new byte[1008];
    }

    static void allocateLongs() {
        for (int i = 0; i < 16; i++) kept = new long[126];
    }

    /** Three quarters in bytes, in no rhythm that buffers could share. Returns the bytes. */
    static long allocate(long rounds, long pauseMs) throws InterruptedException {
        for (long i = 0; i < rounds; i++) {
            for (int j = 0; j < 256; j++) {
                if (DICE.nextInt(4) == 0) allocateLongs();
                else allocateBytes();
            }
            Thread.sleep(pauseMs);
        }
        return rounds * 256 * 16 * 1024;
    }

    static void enterMonitor() {
        synchronized (MONITOR) {
            sink++;
        }
    }

    static void enterLock() {
        LOCK.lock();
        LOCK.unlock();
    }

    static void keepWaiting(Thread waiter, CountDownLatch held, long ms) {
        try {
            held.countDown();
            Thread.sleep(20);
            while (waiter.getState() == Thread.State.RUNNABLE) Thread.sleep(1);
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    /** Returns the nanoseconds waited. */
    static long contend(boolean onMonitor, long ms) throws InterruptedException {
        Thread waiter = Thread.currentThread();
        CountDownLatch held = new CountDownLatch(1);
        daemon("holder", () -> {
            if (onMonitor) {
                synchronized (MONITOR) {
                    keepWaiting(waiter, held, ms);
                }
            } else {
                LOCK.lock();
                keepWaiting(waiter, held, ms);
                LOCK.unlock();
            }
        });
        held.await();
        long start = System.nanoTime();
        if (onMonitor) enterMonitor();
        else enterLock();
        return System.nanoTime() - start;
    }

    static void decline() {
        throw new Declined();
    }

    static void fail() {
        throw new AssertionError("failed");
    }

    static long raise(long count) {
        for (long i = 0; i < count; i++) {
            try {
                if (i % 4 == 0) fail();
                decline();
            } catch (Declined | AssertionError e) {
                kept = e;
            }
        }
        return count;
    }

    static long order(long number) {
        Order order = new Order();
        order.number = (int) number;
        order.total = Long.MIN_VALUE + 1;
        order.change = -300;
        order.grade = -5;
        order.mark = 'é';
        order.weight = 1.5f;
        order.price = -0.25;
        order.paid = true;
        order.customer = "Zoë \uD83D\uDE00 of a name long enough for the pool";
        order.kind = String[].class;
        order.patience = 1500;
        order.commit();
        return number;
    }

    static void daemon(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
    }

    static long obey(String verb, long amount) throws Exception {
        switch (verb) {
            case "spin":
                daemon("spinner", () -> spin((int) amount));
                return amount;
            case "work":
                for (long end = System.nanoTime() + amount * 1_000_000; System.nanoTime() < end; ) seventy();
                return amount;
            case "allocate":
                return allocate(amount, 16);
            case "flood": // faster than a recording may sample
                return allocate(amount, 2);
            case "monitor":
            case "lock":
                return contend(verb.equals("monitor"), amount);
            case "idle":
                new ArrayBlockingQueue<>(1).poll(amount, java.util.concurrent.TimeUnit.MILLISECONDS);
                return amount;
            case "raise":
                return raise(amount);
            case "order":
                return order(amount);
            case "hoard":
                for (long i = 0; i < amount * 64; i++) HOARD.add(new byte[16 * 1024 - 16]);
                System.gc();
                return amount;
            case "spawn":
                for (long i = 0; i < amount; i++) new ProcessBuilder("true", System.getenv("PASSWORD")).start().waitFor();
                return amount;
            case "exit":
                System.exit((int) amount);
                return amount;
            default:
                throw new IllegalArgumentException(verb);
        }
    }

    public static void main(String[] args) throws Exception {
        daemon("limit", () -> {
            try {
                Thread.sleep(LIFE_MS);
            } catch (InterruptedException e) {
                throw new AssertionError(e);
            }
            Runtime.getRuntime().halt(1);
        });
        System.out.println("ready");
        for (int i = 0; i + 1 < args.length; i += 2) obey(args[i], Long.parseLong(args[i + 1]));
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            System.out.println(obey(words[0], Long.parseLong(words[1])));
        }
    }
}
