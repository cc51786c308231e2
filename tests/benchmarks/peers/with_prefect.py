"""Hand-written tasks and subflows with persisted results."""

import asyncio

from prefect import flow, task

from benchmarks import shapes


@task(persist_result=True)
async def step(position, value, records=None):
    """The position keeps the cache from merging steps."""
    return await shapes.leaf(value, records)


@task(persist_result=True)
async def plan():
    return await shapes.plan()


async def steps(count, value, records=None):
    item = value
    for number in range(count):
        value = await step((number, item), value, records)
    return value


async def fan(items, work):
    slots = asyncio.Semaphore(shapes.CONCURRENCY)

    async def one(item):
        async with slots:
            return await work(item)

    return await asyncio.gather(*map(one, items))


@flow(persist_result=True)
async def sequence(count, value):
    return await steps(count, value)


@flow(persist_result=True)
async def carrying():
    """The records are loaded inside: a flow's parameters stop at 512 KB."""
    return await steps(shapes.CARRYING_STEPS, shapes.VALUE, shapes.RECORDS)


@flow(persist_result=True)
async def mapping(items):
    return await fan(items, lambda item: steps(2, item))


@flow(persist_result=True)
async def research():
    return await step("report", await fan(await plan(), lambda topic: sequence(3, topic)))


RUNNERS = {
    "chain": lambda: asyncio.run(sequence(shapes.STEPS, shapes.VALUE, return_state=True)),
    "map": lambda: asyncio.run(mapping(list(range(shapes.ITEMS)), return_state=True)),
    "research": lambda: asyncio.run(research(return_state=True)),
    "1 MB": lambda: asyncio.run(carrying(return_state=True)),
}
