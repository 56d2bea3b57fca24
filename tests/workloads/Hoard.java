import java.util.ArrayList;

/** Keeps 25 MB more each second, or with "crash" writes through a bad pointer. */
public class Hoard {
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        if (arguments.length > 0) {
            var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            ((sun.misc.Unsafe) field.get(null)).putAddress(24, 1);
        }
        var kept = new ArrayList<byte[]>();
        for (long next = System.nanoTime(); ; ) {
            kept.add(new byte[250_000]);
            next += 10_000_000;
            Thread.sleep(Math.max(0, (next - System.nanoTime()) / 1_000_000));
        }
    }
}
