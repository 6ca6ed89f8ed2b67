import java.io.File;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/**
 * Reads a heap dump with VisualVM's library.
 *
 * <p>"count FILE" prints for each class the objects that the library finds a root for, and those
 * that a search through its fields reaches, which follows soft references and classes too.
 * "retained FILE" prints the largest retained size.
 */
public class VisualVmHeap {
    static Heap heap;
    static final Set<Long> seen = new HashSet<>();
    static final ArrayDeque<Long> queue = new ArrayDeque<>();

    static void reach(long id) {
        if (seen.add(id)) queue.add(id);
    }

    static void reach(Instance object) {
        if (object != null) reach(object.getInstanceId());
    }

    static boolean isA(Instance object, String name) {
        for (JavaClass type = object.getJavaClass(); type != null; type = type.getSuperClass()) {
            if (type.getName().equals(name)) return true;
        }
        return false;
    }

    static void follow(long id) {
        JavaClass type = heap.getJavaClassByID(id);
        Instance object = heap.getInstanceByID(id);
        List<FieldValue> fields = new ArrayList<>();
        if (type != null) {
            fields = type.getStaticFieldValues();
            if (type.getSuperClass() != null) reach(type.getSuperClass().getJavaClassId());
        } else if (object != null) {
            fields = object.getFieldValues();
            reach(object.getJavaClass().getJavaClassId());
        }
        if (object instanceof ObjectArrayInstance) {
            for (Instance item : ((ObjectArrayInstance) object).getValues()) reach(item);
        }
        for (FieldValue value : fields) {
            Field field = value.getField();
            boolean isWeak = type == null
                && field.getDeclaringClass().getName().equals("java.lang.ref.Reference")
                && (field.getName().equals("discovered") || field.getName().equals("referent")
                    && !isA(object, "java.lang.ref.SoftReference"));
            if (value instanceof ObjectFieldValue && !isWeak) {
                reach(((ObjectFieldValue) value).getInstance());
            }
        }
    }

    public static void main(String[] args) throws Exception {
        heap = HeapFactory.createHeap(new File(args[1]));
        if (args[0].equals("retained")) {
            System.out.println(heap.getBiggestObjectsByRetainedSize(1).get(0).getRetainedSize());
            return;
        }
        for (GCRoot root : heap.getGCRoots()) reach(root.getInstance());
        for (JavaClass type : heap.getAllClasses()) {
            if (type.getClassLoader() == null) reach(type.getJavaClassId());
        }
        while (!queue.isEmpty()) follow(queue.remove());
        Map<String, long[]> counts = new TreeMap<>();
        for (JavaClass type : heap.getAllClasses()) {
            for (Instance object : type.getInstances()) {
                long[] count = counts.computeIfAbsent(type.getName(), name -> new long[2]);
                if (object.isGCRoot() || object.getNearestGCRootPointer() != null) count[0]++;
                if (seen.contains(object.getInstanceId())) count[1]++;
            }
        }
        counts.forEach((name, count) -> System.out.println(name + " " + count[0] + " " + count[1]));
    }
}
