package com.shop;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.List;
import java.util.Scanner;

/**
 * A thread reaches spin() through each kind of call, below as many levels of recursion as the
 * argument says. Once it stays there, each line of input is answered with the JVM's own account of
 * its stack. The line "deoptimize" first loads a class that invalidates its compiled frames.
 */
public class Descent {
    static class Step {
        void take() throws Throwable {
            HANDLE.invokeExact();
        }
    }

    static class OtherStep extends Step {
        void take() {}
    }

    static final MethodHandle HANDLE = find("gr\u00f6\u00dfe\ud835\udc65");
    static Step step = new Step();
    static volatile boolean staying, arrived;
    static long sink;

    static MethodHandle find(String name) {
        try {
            return MethodHandles.lookup()
                .findStatic(Descent.class, name, MethodType.methodType(void.class));
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void spin() {
        for (arrived = staying; arrived; ) sink++;
    }

    static synchronized void gr\u00f6\u00dfe\ud835\udc65() {
        spin();
    }

    static long manyArguments(long a, long b, long c, long d, long e, long f, long g, long h)
            throws Throwable {
        step.take();
        return a + b + c + d + e + f + g + h;
    }

    static void recurse(int depth) throws Throwable {
        if (depth > 0) recurse(depth - 1);
        else sink += manyArguments(1, 2, 3, 4, 5, 6, 7, sink);
    }

    static void reflect(int depth) {
        try {
            Descent.class.getDeclaredMethod("recurse", int.class).invoke(null, depth);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void descend(int depth) {
        List.of(depth).stream().map(each -> each + 0).forEach(Descent::reflect);
    }

    public static void main(String[] arguments) throws Exception {
        Thread thread = new Thread(() -> {
            for (int i = 0; i < 20_000; i++) descend(1);
            staying = true;
            descend(Integer.parseInt(arguments[0]));
        }, "descent");
        thread.start();
        while (!arrived) Thread.sleep(1);
        System.out.println("ready");

        var output = new java.io.PrintStream(System.out, true, "UTF-8");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); output.println()) {
            if (input.nextLine().equals("deoptimize")) Class.forName("com.shop.Descent$OtherStep");
            for (StackTraceElement frame : thread.getStackTrace())
                output.printf("%s.%s:%s:%d ", frame.getClassName(), frame.getMethodName(),
                              frame.getFileName(), frame.getLineNumber());
        }
    }
}
