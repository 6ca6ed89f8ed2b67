import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;

/**
 * A deadlock of two threads, a pool of equal waiters, and a thread that works in the method which
 * the last line of input named. Each line is answered with a zero.
 */
public class Hang {
    interface Body { void run() throws Exception; }

    static final Object left = new Object(), right = new Object();
    static final Semaphore jobs = new Semaphore(0), woken = new Semaphore(0);
    static final CountDownLatch holding = new CountDownLatch(2);
    static volatile String task = "rest";
    static volatile long sink;

    static void take(Object first, Object second) throws Exception {
        synchronized (first) {
            holding.countDown();
            holding.await();
            synchronized (second) { sink++; }
        }
    }

    static void leftThenRight() throws Exception { take(left, right); }

    static void rightThenLeft() throws Exception { take(right, left); }

    static void awaitJob() throws Exception { jobs.acquire(); }

    static void first() { for (int i = 0; i < 100000; i++) sink += i; }

    static void second() { for (int i = 0; i < 100000; i++) sink -= i; }

    static void work() throws Exception {
        while (true) {
            if (task.equals("first")) first();
            else if (task.equals("second")) second();
            else woken.acquire();
        }
    }

    static void start(String name, Body body) {
        Thread thread = new Thread(() -> {
            try { body.run(); } catch (Exception e) { throw new IllegalStateException(e); }
        }, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] args) throws Exception {
        start("left", Hang::leftThenRight);
        start("right", Hang::rightThenLeft);
        for (int i = 0; i < 8; i++) start("pool-" + i, Hang::awaitJob);
        start("w\u001b]0;x\u0007\u001b[2J\u754c \"quoted\"\nline", Hang::work);
        holding.await();
        Thread.sleep(300);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            task = line;
            woken.release();
            System.out.println(0);
        }
    }
}
