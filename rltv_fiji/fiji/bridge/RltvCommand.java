// Python defines this class in a running Java, which allows that only in a package that is already loaded.
package ij.plugin;

/** A menu command of an ImageJ that runs inside Python: it passes its title to embedded.py's handler. */
public class RltvCommand implements PlugIn {
    public static java.util.function.Consumer<String> handler;

    @Override
    public void run(String title) {
        handler.accept(title);
    }
}
