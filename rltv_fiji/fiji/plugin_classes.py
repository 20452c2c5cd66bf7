"""The two Java classes through which a menu command reaches Python. Neither knows any command."""

from collections.abc import Sequence

from rltv_fiji.fiji.bytecode import plugin_class

# In ImageJ's own package, because only there can a class be added to a Java that is already running.
FORWARDER = "ij.plugin.RltvCommand"
LAUNCHER = "rltv.PythonCommand"
SLOTS = 32767
INPUT_SLOT, OUTPUT_SLOT, LOADER_SLOT, NULL_SLOT = range(4)


def forwarder_class() -> bytes:
    """`run(title)` calls `handler.accept(title)`, where Python in the same process has set `handler`."""
    name, consumer = FORWARDER.replace(".", "/"), "java/util/function/Consumer"
    listing = f"""
        getstatic {name}.handler L{consumer};, aload 1
        invokeinterface {consumer}.accept (Ljava/lang/Object;)V 2, return
    """
    return plugin_class(name, listing, static_fields={"handler": f"L{consumer};"})


def launcher_class(command: Sequence[str], failure: str) -> bytes:
    """`run(title)` starts `command` with the title added, and makes the calls that `remote` asks for.

    They run on the thread of the menu command or macro, so ImageJ treats them as any plugin's. If the process
    cannot start or ends early, `failure` is shown as an error, which also stops a macro.
    """
    obj, string = "Ljava/lang/Object;", "Ljava/lang/String;"
    title, process, source, sink, slots, slot, target, method, arguments, index, value, failed = range(1, 13)
    read_int = f"aload {source}, invokevirtual java/io/DataInputStream.readInt ()I"
    write = "invokevirtual java/io/DataOutputStream.write"
    words = "\n".join(f"dup, bipush {number}, ldc_w {number}, aastore" for number in range(len(command)))
    listing = f"""
    start:
        new java/lang/ProcessBuilder, dup, bipush {len(command) + 1}, anewarray java/lang/String
        {words}
        dup, bipush {len(command)}, aload {title}, aastore
        invokespecial java/lang/ProcessBuilder.<init> ([{string})V
        invokevirtual java/lang/ProcessBuilder.start ()Ljava/lang/Process;, astore {process}

        new java/io/DataInputStream, dup, aload {process}
        invokevirtual java/lang/Process.getInputStream ()Ljava/io/InputStream;
        invokespecial java/io/DataInputStream.<init> (Ljava/io/InputStream;)V, astore {source}
        new java/io/DataOutputStream, dup, aload {process}
        invokevirtual java/lang/Process.getOutputStream ()Ljava/io/OutputStream;
        invokespecial java/io/DataOutputStream.<init> (Ljava/io/OutputStream;)V, astore {sink}

        sipush {SLOTS}, anewarray java/lang/Object, astore {slots}
        aload {slots}, bipush {INPUT_SLOT}, aload {source}, aastore
        aload {slots}, bipush {OUTPUT_SLOT}, aload {sink}, aastore
        aload {slots}, bipush {LOADER_SLOT}
        invokestatic ij/IJ.getClassLoader ()Ljava/lang/ClassLoader;, aastore

    request:  # the slot for the result (negative when all is done), the target, the method and its arguments
        {read_int}, dup, istore {slot}, iflt done
        aload {slots}, {read_int}, aaload, astore {target}
        aload {source}, invokevirtual java/io/DataInputStream.readUTF (){string}, astore {method}
        {read_int}, anewarray java/lang/Object, astore {arguments}
        bipush 0, istore {index}
    argument:
        iload {index}, aload {arguments}, arraylength, if_icmpge call
        aload {arguments}, iload {index}, aload {slots}, {read_int}, aaload, aastore
        iinc {index} 1, goto argument

    call:
        new java/beans/Expression, dup, aload {target}, aload {method}, aload {arguments}
        invokespecial java/beans/Expression.<init> ({obj}{string}[{obj})V
        invokevirtual java/beans/Expression.getValue (){obj}
    called:
        astore {value}, bipush 0, istore {failed}, goto reply
    threw:
        astore {value}, bipush 1, istore {failed}

    reply:  # whether it threw, the value's class, and the text of a string, a number or a boolean
        aload {slots}, iload {slot}, aload {value}, aastore
        aload {sink}, iload {failed}, {write}Boolean (Z)V
        aload {sink}, ldc_w empty, aload {value}, ifnull named
        pop, aload {value}, invokevirtual java/lang/Object.getClass ()Ljava/lang/Class;
        invokevirtual java/lang/Class.getName (){string}
    named:
        {write}UTF ({string})V
        ldc_w empty, aload {value}, instanceof java/lang/Comparable, ifeq worded
        pop, aload {value}, invokevirtual java/lang/Object.toString (){string}
    worded:
        ldc_w encoding, invokevirtual java/lang/String.getBytes ({string})[B
        dup, arraylength, aload {sink}, swap, {write}Int (I)V
        aload {sink}, swap, {write} ([B)V
        aload {sink}, invokevirtual java/io/DataOutputStream.flush ()V
        goto request

    done:
        return
    lost:
        pop, bipush 1, bipush 1, invokestatic ij/IJ.showProgress (II)V
        aload {title}, ldc_w failure, invokestatic ij/IJ.error ({string}{string})V
        return
    """
    texts = {str(number): word for number, word in enumerate(command)}
    return plugin_class(
        LAUNCHER.replace(".", "/"),
        listing,
        texts=texts | {"empty": "", "encoding": "UTF-8", "failure": failure},
        handlers=[("call", "called", "threw"), ("start", "done", "lost")],
    )
