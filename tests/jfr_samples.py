"""Flight Recorder's CPU samples as a second opinion, read with the JDK's own tools."""

import math
import re
import subprocess
from collections import Counter

SETTINGS = """<configuration version="2.0"><event name="jdk.ExecutionSample">
<setting name="enabled">true</setting><setting name="period">2 ms</setting>
</event></configuration>"""

# The share of its samples by which JFR can be wrong about a method of any size.
MISPLACED = 0.003


def leaves(jdk, recording):
    command = [jdk.tool("jfr"), "print", "--events", "jdk.ExecutionSample", "--stack-depth", "1"]
    text = subprocess.run([*command, recording], capture_output=True, text=True, check=True).stdout
    return Counter(re.findall(r'sampledThread = "main".*\n.*\n.*\[\n\s*([^\s(]+)\(', text))


def tiny_methods(jdk, methods):
    """Those that javap lists with under 20 bytes of code."""
    classes = {method.rpartition(".")[0] for method in methods}
    command = [jdk.tool("javap"), "-c", "-p", "-cp", jdk.home / "lib/tools.jar", *classes]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    tiny = set()
    for owner, body in re.findall(r"(?ms)^\w*[\w ]*?(?:class|interface) ([\w.$]+)(.*?)^}", listing):
        for name, code in re.findall(r"([\w.$]+)\(.*;\n +Code:\n((?: {4,}.*\n)+)", body):
            if int(re.findall(r"(\d+): [a-z]", code)[-1]) < 20:
                tiny.add(f"{owner}.{'<init>' if name == owner else name}")
    return tiny


def disagreement(jdk, ours, theirs):
    """For the top 20 methods of each profile, by how many standard errors the two differ.

    JFR cannot sample a prologue, which is most of a tiny method. So it may have fewer samples of
    those, and the ratio of the two rates is taken from the others. JDK 25's may also have more.
    """
    hot = dict(ours.most_common(20) + theirs.most_common(20))
    # `jfr print` renames or hides the classes that a JVM makes as it runs.
    hot = {method for method in hot if not re.search(r"\$\$Lambda|LambdaForm\$D?MH", method)}
    tiny = tiny_methods(jdk, hot)
    both = ours + theirs
    part = sum(ours[method] for method in hot - tiny) / sum(both[method] for method in hot - tiny)
    slack = MISPLACED * theirs.total() * part
    apart = {}
    for method in hot if jdk.major < 25 else hot - tiny:
        shortfall = both[method] * part - ours[method]
        gap = shortfall if method in tiny else abs(shortfall)
        apart[method] = (gap - slack) / math.sqrt(both[method] * part * (1 - part))
    return apart
