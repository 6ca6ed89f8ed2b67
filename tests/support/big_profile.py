"""A trace of a large service: many distinct stacks, long names, pools of threads, and time.

Usage: big_profile.py FILE STACKS SAMPLES
"""

import random
import sys
from pathlib import Path

from nettrace_builder import Trace

SPACES = """Microsoft.AspNetCore.Mvc Microsoft.EntityFrameworkCore.Query System.Text.Json
    System.Net.Http System.Linq Npgsql.Internal Contoso.Billing Contoso.Catalog Contoso.Orders"""
WORDS = """Account Adapter Batch Binder Buffer Builder Cache Channel Command Context Codec Cursor
    Decoder Entity Executor Factory Filter Frame Handler Index Invoice Ledger Mapper Message Model
    Node Order Parser Pipeline Policy Price Provider Query Reader Request Resolver Route Schema
    Scope Serializer Session Shipment State Stream Token Tracker Validator Value Visitor Writer"""
VERBS = "Apply Bind Build Create Execute Find Flush Get Invoke Load Parse Read Resolve Visit Write"
POOLS = {".NET TP Worker": 24, "kafka-consumer-{}": 6, "Scheduler": 1, "Metrics": 1}
MAX_DEPTH = 95
INTERVAL_MS = 10


def method_name(rng):
    def words(count):
        return "".join(rng.sample(WORDS.split(), count))

    space = f"{rng.choice(SPACES.split())}.{words(1)}"
    parameters = ",".join(f"class {space}.{words(2)}" for _ in range(rng.randrange(4)))
    return f"{space}.{words(3)}::{rng.choice(VERBS.split())}{words(2)}::void  ({parameters})"


def make_stacks(rng, count):
    """Each leaves an earlier one near its top, and walks on through a fixed call graph."""
    methods = [method_name(rng) for _ in range(max(count // 5, 4000))]
    callees = {method: rng.sample(methods, rng.choice([1, 1, 2, 3, 5, 12])) for method in methods}

    def extend(stack, frames):
        while frames and len(stack) < MAX_DEPTH:
            stack, frames = (*stack, rng.choice(callees[stack[-1]])), frames - 1
        return stack

    trunk = extend((methods[0],), 15)
    stacks = [extend(trunk, 15) for _ in range(20)]
    seen = set(stacks)
    while len(stacks) < count:
        old = rng.choice(stacks)
        kept = max(len(old) - int(rng.expovariate(1 / 5)), len(trunk))
        new = extend(old[:kept], 1 + int(rng.expovariate(1 / 7)))
        if new not in seen:
            seen.add(new)
            stacks.append(new)
    return stacks


def big_profile(stack_count, sample_count):
    """Every stack is sampled once. The other samples follow Zipf's law."""
    rng = random.Random(1)
    stacks = make_stacks(rng, stack_count)
    samples = [stacks[int(stack_count ** rng.random()) - 1] for _ in range(sample_count)]
    samples[:stack_count] = stacks
    rng.shuffle(samples)
    trace = Trace()
    trace.process_info("/usr/bin/dotnet /app/Contoso.dll")
    names = [name.format(i) for name, threads in POOLS.items() for i in range(threads)]
    for tid, name in enumerate(names, 100):
        trace.thread_name(tid, name)
    for i, stack in enumerate(samples):
        turn, thread = divmod(i, len(names))
        trace.sample((turn + 1 + rng.random() / 10) * INTERVAL_MS, stack, 100 + thread)
        if i % 10_000 == 9_999:
            trace.sequence_point()
    return trace.finish()


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(big_profile(int(sys.argv[2]), int(sys.argv[3])))
