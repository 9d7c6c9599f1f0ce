"""The examples that live inside another program: a web framework, and a Jupyter kernel."""

import asyncio
import base64
import io
from pathlib import Path

import nbformat
import numpy as np
from aiohttp import ClientSession
from nbclient import NotebookClient
from PIL import Image

from examples import web_service

NOTEBOOK = Path(__file__).parents[1] / "examples/notebook.ipynb"
# Each is a cell. What a thread of clq's prints must reach the cell that is running.
BLOCKING_CELLS = [
    "ctx = clq.blocking.open_context(); queue = ctx.queue()",
    """hello = ctx.program('__kernel void hello() { printf("hello"); }').kernel("hello")""",
    "import threading; ran = threading.Event()\n"
    "queue.enqueue_nd_range(hello, 1); queue.enqueue_host(ran.set); ran.wait();",
    "ctx.close()",
]
INTERRUPTED_CELL = """
import os, signal
threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
async with clq.open_context() as ctx:
    await ctx.user_event()
"""


def test_the_service_answers_every_good_request_among_bad_ones():
    async def main():
        async with web_service.serve() as url:
            return await web_service.crowd(url)

    assert asyncio.run(main()) == {
        "got the right answer": 160,
        "were told of their fault": 20,
        "disconnected": 20,
    }


def test_the_service_times_out_a_kernel_that_never_ends():
    async def main():
        async with web_service.serve(seconds=0.1) as url, ClientSession() as session:
            return [(await session.post(url, data=body)).status for body in (bytes(4), b"odd")]

    assert asyncio.run(main()) == [504, 400]


def test_the_notebook_shows_a_picture_and_printf_in_the_cell_that_ran_the_kernel():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells += map(nbformat.v4.new_code_cell, BLOCKING_CELLS)
    notebook.cells.append(
        nbformat.v4.new_code_cell(INTERRUPTED_CELL, metadata={"tags": ["raises-exception"]})
    )
    NotebookClient(notebook, timeout=120).execute()
    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    _, _, drawn, mistaken, _, _, _, greeted, _, interrupted = outputs
    assert drawn[0].text == "the corner leaves after 1 step for c = (-0.800,0.156)\n"
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(drawn[1].data["image/png"]))))
    assert picture.shape == (400, 640, 4) and len(np.unique(picture)) > 100
    assert "CL_OUT_OF_RESOURCES" in "".join(output.text for output in mistaken)
    assert greeted[0].text == "hello"
    assert interrupted[0].ename == "CancelledError"
