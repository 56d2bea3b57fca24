package com.shop;

import java.util.Arrays;
import java.util.zip.CRC32;

/** Lives in prologues, epilogues, adapters and stubs, since its methods do next to nothing. */
public class Calls {
    interface Priced {
        int price(int x);
    }

    abstract static class Item implements Priced {
        Object owner;

        abstract int weigh(int x);
    }

    static class Book extends Item {
        public int price(int x) { return x + 1; }
        int weigh(int x) { return price(x) * 3; }
    }

    static class Lamp extends Item {
        public int price(int x) { return x ^ 5; }
        int weigh(int x) { return slow(x, 1, 2, 3, 4, 5, 6, 7); }
    }

    static class Desk extends Item {
        public int price(int x) { owner = new int[2]; return x - 7; }
        synchronized int weigh(int x) { return x >> 1; }
    }

    static final Item[] ITEMS = {new Book(), new Lamp(), new Desk()};
    static final Object[] COPY = new Priced[3];
    static final byte[] BYTES = new byte[256];
    static final RuntimeException FAILURE = new RuntimeException();
    static int sink;

    /** The test keeps this one interpreted. */
    static int slow(int x, int a, int b, int c, int d, int e, int f, int g) {
        return fast(x, a, b, c, d, e, f, g) + 1;
    }

    static int fast(int x, int a, int b, int c, int d, int e, int f, int g) {
        return x + a + b + c + d + e + f + g;
    }

    static void dispatch() {
        for (Item item : ITEMS) sink += item.weigh(sink);
        for (Priced priced : ITEMS) sink += priced.price(sink);
    }

    static void intrinsics() {
        CRC32 sum = new CRC32();
        sum.update(Arrays.copyOf(BYTES, 200 + (sink & 31)));
        System.arraycopy(ITEMS, 0, COPY, 0, 3);
        sink += (int) (sum.getValue() + Math.sin(sink) + System.nanoTime());
    }

    static void fail() {
        throw FAILURE;
    }

    static void round() {
        for (int i = 0; i < 100; i++) dispatch();
        for (int i = 0; i < 10; i++) intrinsics();
        try {
            fail();
        } catch (RuntimeException e) {
            sink++;
        }
    }

    public static void main(String[] arguments) {
        System.out.println("ready");
        while (true) round();
    }
}
