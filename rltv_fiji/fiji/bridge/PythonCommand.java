package rltv;

import static java.nio.charset.StandardCharsets.UTF_8;

import ij.IJ;
import ij.plugin.PlugIn;
import java.beans.Expression;
import java.io.*;
import java.util.*;

/** A command of the installed menu: it starts Python, and makes the calls that remote.py asks for. */
public class PythonCommand implements PlugIn {
    @Override
    public void run(String title) {
        List<String> command = new ArrayList<>();
        try (Scanner lines = new Scanner(getClass().getResourceAsStream("command.txt"), "UTF-8")) {
            lines.useDelimiter("\n").forEachRemaining(command::add);
        }
        String python = String.join(" ", command);
        command.add(title);
        try {
            Process process = new ProcessBuilder(command).start();
            DataInputStream in = new DataInputStream(process.getInputStream());
            serve(in, new DataOutputStream(process.getOutputStream()));
        } catch (IOException lost) {
            IJ.showProgress(1, 1);
            // An error also stops the calling macro.
            IJ.error(title, "The Python of RL-TV did not start, or stopped before it had finished:\n" + python
                + "\n \nIf it has moved, run 'rltv-fiji install' again. "
                + "Otherwise it may have run out of memory;\n'rltv-fiji doctor' checks the set-up.");
        }
    }

    /** The calls run on the thread of the menu command or macro, so ImageJ treats them as any plugin's. */
    private static void serve(DataInputStream in, DataOutputStream out) throws IOException {
        // Python refers to objects by their slot. It knows the first four; the fourth is null.
        Object[] slots = Arrays.copyOf(new Object[] {in, out, IJ.getClassLoader()}, 32767);
        for (int result = in.readInt(); result >= 0; result = in.readInt()) {
            Object target = slots[in.readInt()];
            String method = in.readUTF();
            Object[] arguments = new Object[in.readInt()];
            for (int index = 0; index < arguments.length; index++) {
                arguments[index] = slots[in.readInt()];
            }
            Object value;
            boolean threw = false;
            try {
                value = new Expression(target, method, arguments).getValue();
            } catch (Exception error) {
                value = error;
                threw = true;
            }
            slots[result] = value;
            // Strings, numbers and booleans are all Comparable, and Python reads them from their text.
            byte[] text = (value instanceof Comparable ? value.toString() : "").getBytes(UTF_8);
            out.writeBoolean(threw);
            out.writeUTF(value == null ? "" : value.getClass().getName());
            out.writeInt(text.length);
            out.write(text);
            out.flush();
        }
    }
}
