"""An image pipeline: makes the bright parts of a picture glow, with the kernels of glow.cl.

Run it as `python examples/glow.py [PICTURE]`. With no picture it draws a fractal.
It needs `pip install pillow`.
"""

import argparse
from pathlib import Path

import numpy as np
import trio
from PIL import Image, ImageOps

import clq


async def glow(photo: np.ndarray | None, strength: float) -> np.ndarray:
    async with clq.open_context() as ctx:
        # A dataflow queue orders the stages by the images that they read and write.
        queue, program = ctx.queue(order="dataflow"), ctx.program(Path(__file__).with_suffix(".cl"))
        stages: dict[str, clq.Event] = {}

        async def stage(label: str, kernel: str, out: clq.Image, *args: object) -> None:
            height, width, _ = out.shape
            stages[label] = await queue.enqueue_nd_range(
                program.kernel(kernel), (width, height), args=(out, *args), label=label
            )

        pixels = np.zeros((800, 1280, 4), np.uint8) if photo is None else photo
        picture, result = (ctx.image(pixels, normalized=True) for _ in range(2))
        light, spare = (ctx.image(np.zeros_like(pixels[::4, ::4], np.float32)) for _ in range(2))
        if photo is None:
            await stage("draw a fractal", "julia", picture, -0.8 + 0.156j)
        await stage("find the highlights", "highlights", light, picture)
        await stage("blur across", "blur", spare, light, (1, 0))
        await stage("blur down", "blur", light, spare, (0, 1))
        await stage("add the glow", "screen", result, picture, light, strength)

        pixels = await queue.read(result)
        for label, event in stages.items():
            started, ended = event.profile.started, event.profile.ended
            assert started is not None and ended is not None  # The read waited for every stage.
            print(f"{label:<20}{(ended - started) / 1e6:8.1f} ms")
        return pixels


def load(path: Path) -> np.ndarray:
    return np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGBA"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("glow.png"))
    parser.add_argument("--strength", type=float, default=1.2)
    options = parser.parse_args()
    try:
        photo = load(options.picture) if options.picture else None
        Image.fromarray(trio.run(glow, photo, options.strength)).save(options.output)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
