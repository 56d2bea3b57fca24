package com.shop;

import java.io.IOException;

/** Calls C, which calls Java, which calls C. A line of input makes that leak, or crash. */
public class Bridge {
    static volatile int order;

    static native void outer();

    static native void inner(int order);

    static void callback() {
        int taken = order;
        inner(taken); // callback
        if (taken != 0) {
            order = 0;
            System.out.println("done");
        }
    }

    public static void main(String[] arguments) throws IOException {
        System.load(arguments[0]);
        new Thread(() -> {
            while (true) outer();
        }, "bridge").start();
        System.out.println("ready");
        for (int c; (c = System.in.read()) >= 0; )
            if (c != '\n') order = c;
    }
}
