package com.shop;

import java.lang.instrument.Instrumentation;

/** Its own agent, which redefines a class until there is input. Each callN calls only stepN. */
public class Redefined {
    static Instrumentation instrumentation;
    static long sum;

    static class Steps {
        static long step0(long x) { for (int i = 0; i < 5000; i++) x = x * x + i; return x; }
        static long step1(long x) { for (int i = 0; i < 5000; i++) x = x * x + i; return x; }
        static long step2(long x) { for (int i = 0; i < 5000; i++) x = x * x + i; return x; }
        static long step3(long x) { for (int i = 0; i < 5000; i++) x = x * x + i; return x; }
    }

    static void call0() { sum = Steps.step0(sum); }
    static void call1() { sum = Steps.step1(sum); }
    static void call2() { sum = Steps.step2(sum); }
    static void call3() { sum = Steps.step3(sum); }

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    public static void main(String[] words) throws Exception {
        System.out.println("ready");
        for (int round = 0; System.in.available() == 0; round++) {
            for (int burst = 0; burst < 2; burst++) {
                for (int i = 0; i < 200; i++) {
                    call0(); call1(); call2(); call3();
                }
                Thread.sleep(300);
            }
            for (int i = 0; i <= round % 4; i++) {
                instrumentation.retransformClasses(Steps.class);
                System.gc();
            }
            System.out.println("redefined");
        }
        for (;;) {
            call0(); call1(); call2(); call3();
        }
    }
}
