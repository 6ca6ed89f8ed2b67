/** A test builds this twice, with a different Weight, to plant a regression in Tax. */
public class Release {
    static final int Weight = 1;
    static volatile long sink;

    static long Price(long value) {
        for (int i = 0; i < 900000; i++) value = value * 31 + (value >> 7);
        return value;
    }

    static long Tax(long value) {
        for (int i = 0; i < 100000 * Weight; i++) value = value * 31 + (value >> 7);
        return value;
    }

    public static void main(String[] args) {
        System.out.println("ready");
        while (true) sink = Tax(Price(sink + 1));
    }
}
