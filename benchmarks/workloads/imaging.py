"""Libraries for images, arrays and tomography. Its jobs are as in numerics.py."""

from functools import cache

import numpy as np
import pyopencl as cl

rng = np.random.default_rng(1)
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
finish = queue.finish


def opencv():
    import cv2

    assert cv2.ocl.useOpenCL()
    rgb = cv2.GaussianBlur(rng.integers(0, 256, (1080, 1920, 3), "u1"), (5, 5), 1)
    grey = np.ascontiguousarray(rgb[..., 0])
    c, g, f = cv2.UMat(rgb), cv2.UMat(grey), cv2.UMat(grey.astype("f4"))
    turn = cv2.getRotationMatrix2D((960, 540), 20, 1.1)
    yield "grey", lambda: cv2.cvtColor(c, cv2.COLOR_BGR2GRAY).get()
    yield "hsv", lambda: cv2.cvtColor(c, cv2.COLOR_BGR2HSV).get()
    yield "gaussian", lambda: cv2.GaussianBlur(f, (7, 7), 2).get()
    yield "sobel", lambda: cv2.Sobel(g, cv2.CV_32F, 1, 0).get()
    yield "resize", lambda: cv2.resize(c, (1280, 720)).get()
    yield "warp", lambda: cv2.warpAffine(f, turn, (1920, 1080)).get()
    yield "dilate", lambda: cv2.dilate(g, np.ones((5, 5), "u1")).get()
    yield "median", lambda: cv2.medianBlur(g, 5).get()
    yield "bilateral", lambda: cv2.bilateralFilter(g, 7, 30, 3).get()
    yield "equalize", lambda: cv2.equalizeHist(g).get()
    yield "integral", lambda: cv2.integral(g).get()
    yield "pyramid", lambda: cv2.pyrDown(f).get()


def clesperanto():
    import pyclesperanto as cle

    v = cle.push(rng.random((48, 192, 192), "f4"))
    p = cle.push(rng.random((1024, 1024), "f4"))
    yield "gaussian", lambda: cle.pull(cle.gaussian_blur(v, sigma_x=2, sigma_y=2, sigma_z=2))
    yield "add", lambda: cle.pull(cle.add_images_weighted(v, v, factor1=2, factor2=3))
    yield "maximum", lambda: cle.pull(cle.maximum_filter(v, radius_x=2, radius_y=2, radius_z=1))
    yield "projection", lambda: cle.pull(cle.maximum_z_projection(v))
    yield "sobel", lambda: cle.pull(cle.sobel(p))
    yield "median", lambda: cle.pull(cle.median(p, radius_x=1, radius_y=1))
    yield "rotate", lambda: cle.pull(cle.rotate(v, angle_z=20))
    yield "otsu", lambda: cle.pull(cle.threshold_otsu(p))


def reikna():
    from reikna import algorithms, fft, linalg
    from reikna.cluda import ocl_api

    thread = ocl_api().Thread(queue)

    def run(computation, *inputs):
        compiled = cache(lambda: computation.compile(thread))
        out = thread.empty_like(next(iter(computation.signature.parameters.values())).annotation.type)

        def step():
            compiled()(out, *inputs)
            return out

        return step

    z = thread.to_device((rng.random((1024, 1024)) + 1j * rng.random((1024, 1024))).astype("c8"))
    a = thread.to_device(rng.random((512, 512), "f4"))
    x = thread.to_device(rng.random((2048, 2048), "f4"))
    yield "fft", run(fft.FFT(z), z)
    yield "matmul", run(linalg.MatrixMul(a, a), a, a)
    yield "transpose", run(algorithms.Transpose(x), x)
    yield "reduce", run(algorithms.Reduce(x, algorithms.predicate_sum(x.dtype), axes=(1,)), x)
    yield "scan", run(algorithms.Scan(x, algorithms.predicate_sum(x.dtype), axes=(1,)), x)


def silx():
    from silx.opencl import backprojection, convolution, medfilt, projection, statistics

    p, sino = rng.random((512, 512), "f4"), rng.random((180, 256), "f4")
    big = rng.random((2048, 2048), "f4")
    median = cache(lambda: medfilt.MedianFilter2D(p.shape, (5, 5), ctx=context))
    back = cache(lambda: backprojection.Backprojection(sino.shape, ctx=context))
    ahead = cache(lambda: projection.Projection((256, 256), 180, ctx=context))
    stats = cache(lambda: statistics.Statistics(template=big, ctx=context))
    blur = cache(lambda: convolution.Convolution(big.shape, np.hanning(9).astype("f4"), ctx=context))
    yield "median", lambda: median().medfilt2d(p)
    yield "backproject", lambda: back().backprojection(sino).copy()
    yield "project", lambda: ahead().projection(p[:256, :256].copy()).copy()
    yield "statistics", lambda: np.array(stats()(big)[:6], "f4")
    yield "convolve", lambda: blur()(big)
