// Ways to be stuck, chosen by the arguments. The tests find lines by the comments at their ends.
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Method;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

public class Knot {
    static final Object stock = new Object(), orders = new Object(), logGate = new Object();
    static final ReentrantLock prices = new ReentrantLock();
    static final CountDownLatch three = new CountDownLatch(3);
    static final Semaphore slots = new Semaphore(0);
    static volatile Object sink;

    interface Job { void run() throws Exception; }

    static Runnable unchecked(Job job) {
        return () -> {
            try { job.run(); } catch (Exception e) { throw new RuntimeException(e); }
        };
    }

    static void start(String name, Job job) {
        Thread thread = new Thread(unchecked(job), name);
        thread.setDaemon(true);
        thread.start();
    }

    static void meet() throws InterruptedException { three.countDown(); three.await(); }

    static void reserve() throws Exception {
        synchronized (stock) {
            meet();
            synchronized (orders) { sink = null; }
        }
    }

    static void order() throws Exception {
        synchronized (orders) {
            meet();
            prices.lock();
        }
    }

    static void quote() throws Exception {
        prices.lock();
        meet();
        synchronized (stock) { sink = null; }
    }

    static void browse() { synchronized (stock) { sink = null; } }

    static void takeSlot() throws Exception {
        slots.acquire(); // slot
    }

    static void nap() throws Exception {
        Thread.sleep(3600_000); // nap
    }

    static void virtual() throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        for (int i = 0; i < 137; i++) start.invoke(null, unchecked(Knot::takeSlot));
        for (int i = 0; i < 29; i++) start.invoke(null, unchecked(Knot::nap));
        while (slots.getQueueLength() < 137) Thread.sleep(10);
    }

    static class Handle {
        @SuppressWarnings({"deprecation", "removal"})
        @Override protected void finalize() throws Exception { Thread.sleep(3600_000); }
    }

    static void writeLog(OutputStream pipe, byte[] line) throws IOException {
        synchronized (logGate) {
            pipe.write(line); // write
        }
    }

    static void appendLog(OutputStream pipe, byte[] line) throws IOException {
        prices.lock();
        try { pipe.write(line); } finally { prices.unlock(); }
    }

    // The test reads the pipe slowly.
    static void logger(boolean usesMonitor, String path) throws IOException {
        OutputStream pipe = new FileOutputStream(path);
        for (int i = 0; i < 4; i++)
            start("logger-" + i, () -> {
                while (true) {
                    if (usesMonitor) writeLog(pipe, new byte[8192]);
                    else appendLog(pipe, new byte[8192]);
                    Thread.sleep(1);
                }
            });
    }

    public static void main(String[] ways) throws Exception {
        for (String way : ways) {
            if (way.equals("cycle")) {
                start("reserve", Knot::reserve);
                start("order", Knot::order);
                start("quote", Knot::quote);
                three.await();
                for (int i = 0; i < 4; i++) start("browse-" + i, Knot::browse);
            } else if (way.equals("virtual")) {
                virtual();
            } else if (way.equals("finalizer")) {
                for (int i = 0; i < 500; i++) sink = new Handle();
                System.gc();
            } else {
                logger(way.startsWith("monitor:"), way.substring(way.indexOf(':') + 1));
            }
        }
        Thread.sleep(300);
        System.out.println("ready");
        while (System.in.read() >= 0) { }
    }
}
