import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Each argument and each line of input is "KIND:COUNT". It plants a leak, and is answered. */
public class JavaLeaks {
    static class Session {
        final byte[] data = new byte[1000];

        void onChange() {}
    }

    static class Bus {
        static final List<Runnable> listeners = new CopyOnWriteArrayList<>();
    }

    static class Refresh extends TimerTask {
        final byte[] data = new byte[1000];

        public void run() {}
    }

    static class Connection {
        static final CountDownLatch never = new CountDownLatch(1);
        final byte[] data = new byte[1000];

        @SuppressWarnings({"deprecation", "removal"})
        protected void finalize() throws InterruptedException {
            never.await();
        }
    }

    static class Small {
        byte flag;
    }

    static class Middle extends Small {
        long number;
        short code;
    }

    static class Large extends Middle {
        Object left, right;
        byte more;
    }

    static class Link {
        Link next;
        int number;
    }

    static class Weakly {}

    static class Softly {}

    static class Orphan {}

    static final List<Object> all = new ArrayList<>();
    static final Map<String, Session> cache = new ConcurrentHashMap<>();
    static final ThreadLocal<List<Object>> recent = ThreadLocal.withInitial(ArrayList::new);
    static final ExecutorService pool = Executors.newSingleThreadExecutor();
    static Link chain;

    static void onStack(int count, CountDownLatch held) {
        List<Session> batch = new ArrayList<>();
        while (batch.size() < count) batch.add(new Session());
        held.countDown();
        try {
            Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException e) {
            System.out.println(batch.size());
        }
    }

    static void shapes(int count) throws InterruptedException {
        for (int i = 0; i < count; i++) {
            all.add(new Small());
            all.add(new Middle());
            all.add(new Large());
            all.add(new Large[i % 7]);
            all.add(new short[i % 9][1]);
            all.add(new SoftReference<>(new Softly()));
        }
        System.gc();
        for (int i = 0; i < count; i++) {
            all.add(new WeakReference<>(new Weakly()));
            all.add(new PhantomReference<>(new Weakly(), new ReferenceQueue<>()));
        }
        Thread ended = new Thread(() -> recent.get().add(new Orphan()));
        ended.start();
        ended.join();
    }

    static void plant(String order) throws Exception {
        String kind = order.split(":")[0];
        int count = Integer.parseInt(order.split(":")[1]);
        Timer timer = kind.equals("timer") ? new Timer() : null;
        List<Runnable> listeners = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            if (kind.equals("list")) all.add(new Session());
            if (kind.equals("handler")) listeners.add(new Session()::onChange);
            if (kind.equals("cache")) cache.put("user" + i, new Session());
            if (kind.equals("timer")) timer.schedule(new Refresh(), 3_600_000, 3_600_000);
            if (kind.equals("finalizer")) new Connection();
            if (kind.equals("small")) {
                Large item = new Large();
                item.left = new Middle();
                item.right = Integer.toString(i);
                all.add(item);
            }
            if (kind.equals("chain")) {
                Link link = new Link();
                link.next = chain;
                chain = link;
            }
        }
        Bus.listeners.addAll(listeners);
        if (kind.equals("local")) {
            pool.submit(() -> { while (recent.get().size() < count) recent.get().add(new Session()); })
                .get();
        }
        if (kind.equals("stack")) {
            CountDownLatch held = new CountDownLatch(1);
            new Thread(() -> onStack(count, held)).start();
            held.await();
        }
        if (kind.equals("finalizer")) System.gc();
        if (kind.equals("shapes")) shapes(count);
    }

    public static void main(String[] orders) throws Exception {
        for (String order : orders) plant(order);
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String order; (order = input.readLine()) != null; System.out.println("planted")) {
            plant(order);
        }
        System.exit(0);
    }
}
