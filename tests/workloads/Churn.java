import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** For each line of input: grows the heap from a new thread, shrinks it, and prints a line. */
public class Churn {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null) {
            List<Object> kept = new ArrayList<>();
            Thread thread = new Thread(() -> {
                for (int i = 0; i < 40; i++) {
                    kept.add(new byte[600_000]);
                    kept.add(ByteBuffer.allocateDirect(200_000));
                }
            });
            thread.start();
            thread.join();
            kept.clear();
            System.gc();
            System.out.println("done");
        }
    }
}
