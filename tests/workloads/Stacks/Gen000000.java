/** What Churn makes its classes of, by putting a number in the place of the zeroes. */
public class Gen000000 implements Runnable {
    static long inner000000(long x) {
        for (int i = 0; i < 50; i++) x = x * x + i;
        return x;
    }

    static long outer000000(long x) {
        for (int i = 0; i < 20; i++) x += inner000000(x);
        return x;
    }

    @Override
    public void run() {
        if (outer000000(hashCode()) == 1) throw new IllegalStateException();
    }
}
