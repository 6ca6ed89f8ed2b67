/** Virtual threads that yield deep in their stacks, so that their older frames go to the heap. */
class Virtual {
    static long work() {
        Thread.yield();
        return Plain.spin(Stacks.sink, 100_000);
    }

    static long descend(int depth) {
        if (depth > 0) return descend(depth - 1) + 1;
        long sum = 0;
        for (int i = 0; i < 20; i++) sum += work();
        return sum;
    }

    static void yielding() {
        while (Stacks.running()) Stacks.sink = descend(100);
    }

    static void steady() {
        while (Stacks.running()) Stacks.sink = Plain.spin(Stacks.sink, 100_000);
    }

    static void run() throws InterruptedException {
        Thread steady = Thread.startVirtualThread(Virtual::steady);
        Thread.startVirtualThread(Virtual::yielding);
        Thread.startVirtualThread(Virtual::yielding);
        Thread.sleep(500);
        Stacks.ready();
        steady.join();
    }
}
