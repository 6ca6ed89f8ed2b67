import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** Threads that never get their lock. */
public class Stuck {
    static final class Stock {}

    static final Stock STOCK = new Stock();
    static final ReentrantLock ORDERS = new ReentrantLock();
    static final CountDownLatch BOTH_HOLD = new CountDownLatch(2);

    static void meet() {
        BOTH_HOLD.countDown();
        while (BOTH_HOLD.getCount() > 0) {
            Thread.yield();
        }
    }

    static void sell() {
        synchronized (STOCK) {
            meet();
            ORDERS.lock();
        }
    }

    static void restock() {
        ORDERS.lock();
        meet();
        synchronized (STOCK) {
            ORDERS.unlock();
        }
    }

    public static void main(String[] args) throws InterruptedException {
        if (args[0].equals("deadlock")) {
            new Thread(Stuck::sell, "seller").start();
        }
        if (!args[0].equals("idle")) {
            new Thread(Stuck::restock, "stocker").start();
        }
        if (args[0].equals("held")) {
            synchronized (STOCK) {
                meet();
                rest();
            }
        }
        rest();
    }

    static void rest() throws InterruptedException {
        Thread.sleep(300);
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
