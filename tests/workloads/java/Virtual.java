package com.shop;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A virtual thread that yields between spells of work. It takes Java 21 to run, but not to build. */
public class Virtual {
    static void work(int depth) {
        if (depth > 0) {
            work(depth - 1);
            return;
        }
        for (int i = 0; i < 5; i++) {
            Cart.checkout();
            Thread.yield();
        }
    }

    public static void main(String[] arguments) throws Exception {
        var executor = (ExecutorService)
            Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        System.out.println("ready");
        while (true) executor.submit(() -> work(10)).get();
    }
}
