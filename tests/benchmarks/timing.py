"""Interleaved timing, and the lines that report it."""

import asyncio
import gc
import statistics
import time
from contextlib import contextmanager


def medians(contenders, rounds, after=None, wait=None):
    """Seconds by name. Each round runs every contender once; the first round only warms up.

    `wait` comes from `one_loop`, for async contenders. `after` is not timed.
    """
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            gc.collect()
            started = time.perf_counter()
            result = wait(run) if wait else run()
            seconds[name].append(time.perf_counter() - started)
            if after:
                after(name, result)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


@contextmanager
def one_loop():
    """Gives a function that calls an async function, always on the same event loop."""
    loop = asyncio.new_event_loop()

    async def awaited(function):
        return await function()

    try:
        yield lambda function: loop.run_until_complete(awaited(function))
    finally:
        loop.close()


def _listed(seconds):
    return ", ".join(f"{name} {value * 1000:,.1f} ms" for name, value in seconds.items())


def report_lead(title, seconds, target=None, ours="agentrun"):
    """How many times faster we are than the fastest other contender."""
    ratio = min(value for name, value in seconds.items() if name != ours) / seconds[ours]
    verdict = f" (at least {target}x: {'met' if ratio >= target else 'MISSED'})" if target else ""
    print(f"{title}: {ratio:.2f}x{verdict}  [{_listed(seconds)}]", flush=True)


def report_cost(title, ratio, target, seconds=None):
    verdict = "met" if ratio <= target else "MISSED"
    detail = f"  [{_listed(seconds)}]" if seconds else ""
    print(f"{title}: {ratio:.2f}x (at most {target}x: {verdict}){detail}", flush=True)
