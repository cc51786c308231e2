"""Items are child workflows, started in waves: a queue would add its polling interval."""

from contextlib import contextmanager

from dbos import DBOS

from benchmarks import shapes


@DBOS.step()
async def step(value, records=None):
    return await shapes.leaf(value, records)


@DBOS.step()
async def plan():
    return await shapes.plan()


@DBOS.workflow()
async def sequence(count, value, records=None):
    for _ in range(count):
        value = await step(value, records)
    return value


async def fan(items, length):
    results = []
    for start in range(0, len(items), shapes.CONCURRENCY):
        wave = items[start : start + shapes.CONCURRENCY]
        handles = [await DBOS.start_workflow_async(sequence, length, item) for item in wave]
        results += [await handle.get_result() for handle in handles]
    return results


@DBOS.workflow()
async def mapping(items):
    return await fan(items, 2)


@DBOS.workflow()
async def research():
    return await step(await fan(await plan(), 3))


@contextmanager
def runners(database):
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": f"sqlite:///{database}",
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    try:
        yield {
            "chain": lambda: sequence(shapes.STEPS, shapes.VALUE),
            "map": lambda: mapping(list(range(shapes.ITEMS))),
            "research": research,
            "1 MB": lambda: sequence(shapes.CARRYING_STEPS, shapes.VALUE, shapes.RECORDS),
        }
    finally:
        DBOS.destroy()
