package com.shop;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongUnaryOperator;

/**
 * Runs one copy of a class after another, which differ only in their names. The thread takes the
 * name of the copy that it runs. With "unload" each copy is then unloaded. With "recompile" they
 * stay, but their compiled code is thrown away. Either way the next copies get the same addresses.
 */
public class Turnover {
    public static class Copy00000 implements LongUnaryOperator {
        static long mix(long x, boolean surprise) {
            for (int i = 0; i < 300; i++) x = x * x + i;
            return surprise ? Long.toString(x).length() : x;
        }

        public long applyAsLong(long x) {
            for (int i = 0; i < 20; i++) x = mix(x, surprising);
            return x;
        }
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] code) {
            return defineClass(null, code, 0, code.length);
        }
    }

    public static boolean surprising;
    static final List<Object> KEPT = new ArrayList<>();
    static long sink;

    static void runCopy(String template, String name, boolean keep) throws Exception {
        byte[] code = template.replace("Copy00000", name).getBytes(StandardCharsets.ISO_8859_1);
        var copy = (LongUnaryOperator) new Loader().define(code).getConstructor().newInstance();

        Thread.currentThread().setName(name);
        for (int i = 0; i < 2500; i++) {
            surprising = i == 2499;
            sink = copy.applyAsLong(sink);
        }
        if (keep) KEPT.add(copy);
    }

    public static void main(String[] arguments) throws Exception {
        String template = new String(
            Turnover.class.getResourceAsStream("Turnover$Copy00000.class").readAllBytes(),
            StandardCharsets.ISO_8859_1);
        new Thread(() -> {
            try {
                for (int n = 1; ; n++) {
                    runCopy(template, String.format("Copy%05d", n), arguments[0].equals("recompile"));
                    System.gc();
                }
            } catch (Exception e) {
                throw new AssertionError(e);
            }
        }).start();
        System.out.println("ready");
    }
}
