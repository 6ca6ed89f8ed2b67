import java.io.FileInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Services with one thing wrong each. A comment marks the line that the verdict should name. */
public class Incident {
    interface Work {
        void run() throws Exception;
    }

    static final class Node {
        Node next;
    }

    static final class Receipt {
        @Override
        @SuppressWarnings({"deprecation", "removal"})
        protected void finalize() {
            archive();
        }
    }

    static final Object ORDERS = new Object(), STOCK = new Object();
    static final List<Object> HELD = new ArrayList<>();
    static final Semaphore PERMITS = new Semaphore(0), CONNECTIONS = new Semaphore(1, true);
    static final ExecutorService POOL = Executors.newFixedThreadPool(8);
    static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(1);
    static volatile Object last;
    static volatile long sum;

    static void archive() {
        PERMITS.acquireUninterruptibly(); // finalizer
    }

    static void transfer(Object first, Object second) throws Exception {
        synchronized (first) {
            Thread.sleep(100);
            synchronized (second) { sum++; } // deadlock
        }
    }

    static void restock() {
        synchronized (STOCK) { sum++; } // stuck
    }

    static void audit() throws Exception {
        synchronized (STOCK) {
            Thread.sleep(Long.MAX_VALUE);
        }
    }

    static void hash(int rounds) {
        long x = sum; for (int i = 0; i < rounds; i++) x = x * 6364136223846793005L + i; sum = x; // spin throttled
    }

    static void remember(int count) {
        for (int i = 0; i < count; i++) {
            HELD.add(new byte[10000]); // leak oom
        }
    }

    static void churn(int count) {
        for (int i = 0; i < count; i++) {
            last = new byte[30000]; // storm
        }
    }

    static void tidy() {
        System.gc(); // collections
    }

    static void listen() {
        PERMITS.acquireUninterruptibly(); // threads
    }

    static void readReply(Socket socket) throws IOException {
        sum += socket.getInputStream().read(); // io
    }

    static void charge(Socket socket) throws IOException {
        socket.getOutputStream().write(1);
        sum += socket.getInputStream().read(); // dependency
    }

    static void borrow() throws Exception {
        CONNECTIONS.acquire(); // pool
        Thread.sleep(100);
        CONNECTIONS.release();
    }

    static void post() throws Exception {
        synchronized (ORDERS) { Thread.sleep(12); } // lock
        Thread.sleep(1);
    }

    static void price() {
        CompletableFuture<Integer> reply = new CompletableFuture<>();
        TIMER.schedule(() -> reply.complete(1), 300, TimeUnit.MILLISECONDS);
        sum += reply.join(); // starvation
    }

    static void parse() {
        throw new NumberFormatException("not a price"); // exceptions
    }

    static Runnable unchecked(Work work) {
        return () -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        };
    }

    static void every(int milliseconds, int threads, Work work) {
        for (int i = 0; i < threads; i++) {
            new Thread(unchecked(() -> {
                for (;;) {
                    work.run();
                    if (milliseconds != 0) {
                        Thread.sleep(milliseconds);
                    }
                }
            }), "clerk").start();
        }
    }

    static Socket connect(ServerSocket server) throws IOException {
        return new Socket(server.getInetAddress(), server.getLocalPort());
    }

    static void callPayments(ServerSocket server) throws IOException {
        Socket ours = connect(server), theirs = server.accept();
        TIMER.scheduleAtFixedRate(unchecked(() -> theirs.getOutputStream().write(1)), 0, 1200, TimeUnit.MILLISECONDS);
        POOL.execute(unchecked(() -> { for (;;) charge(ours); }));
    }

    public static void main(String[] args) throws Exception {
        ServerSocket silent = new ServerSocket(0, 4096, InetAddress.getLoopbackAddress());
        HELD.add(silent);
        switch (args[0]) {
            case "deadlock":
                every(1, 1, () -> transfer(ORDERS, STOCK));
                every(1, 1, () -> transfer(STOCK, ORDERS));
                Thread.sleep(300);
                break;
            case "stuck":
                every(1, 1, Incident::audit);
                every(1, 3, Incident::restock);
                break;
            case "finalizer":
                every(10, 1, () -> last = new Receipt());
                Thread.sleep(100);
                System.gc();
                break;
            case "spin":
            case "throttled":
                every(0, 1, () -> hash(10000000));
                break;
            case "full":
                remember(20000);
                break;
            case "leak":
            case "oom":
                every(20, 1, () -> { remember(40); churn(2); });
                break;
            case "heap":
                remember(23000);
                every(20, 1, () -> churn(20));
                break;
            case "native":
                every(20, 1, () -> HELD.add(ByteBuffer.allocateDirect(200000)));
                break;
            case "crash":
                every(1, 1, () -> { System.in.read(); System.exit(3); });
                break;
            case "threads":
                every(100, 1, () -> new Thread(Incident::listen, "subscriber").start());
                break;
            case "files":
                every(50, 1, () -> HELD.add(new FileInputStream("/proc/version")));
                break;
            case "sockets":
                every(50, 1, () -> HELD.add(connect(silent)));
                break;
            case "io":
                every(100, 1, () -> POOL.execute(unchecked(() -> readReply(connect(silent)))));
                Thread.sleep(1000);
                break;
            case "pool":
                every(50, 1, () -> POOL.execute(unchecked(Incident::borrow)));
                Thread.sleep(1000);
                break;
            case "dependency":
                for (int i = 0; i < 3; i++) {
                    callPayments(silent);
                }
                break;
            case "lock":
                every(0, 4, Incident::post);
                break;
            case "starvation":
                every(10, 1, () -> POOL.execute(Incident::price));
                break;
            case "exceptions":
                every(0, 1, () -> { try { parse(); } catch (NumberFormatException e) { last = e; hash(100000); } });
                break;
            case "storm":
                every(0, 1, () -> churn(100));
                break;
            case "collections":
                for (int i = 0; i < 2000000; i++) {
                    Node node = new Node();
                    node.next = (Node) last;
                    last = node;
                }
                every(50, 1, Incident::tidy);
                break;
            default:
                throw new IllegalArgumentException(args[0]);
        }
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
