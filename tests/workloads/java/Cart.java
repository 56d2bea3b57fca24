package com.shop;

/** Spends three quarters of its time under total(), and a quarter under tax(). */
public class Cart {
    static long sink;

    static long mix(long x, int rounds) {
        for (int i = 0; i < rounds; i++) x = x * x + i; // mix
        return x;
    }

    static long total(long x) {
        return mix(x, 30_000) + 1; // total
    }

    static long tax(long x) {
        return mix(x, 10_000) + 2; // tax
    }

    static void checkout() {
        sink = total(sink);
        sink = tax(sink);
    }

    public static void main(String[] arguments) {
        System.out.println("ready");
        while (true) checkout();
    }
}
