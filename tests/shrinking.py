"""A small residual network with one layer that quantises badly, and the tools that shrink it."""

import numpy as np
import onnx

from building import build

GRAPH = """(float[1,3,8,8] x) => (float[1,10] y) {
    c0 = Conv<pads=[1,1,1,1]>(x, w0, b0) r0 = Relu(c0) p0 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r0)
    c1 = Conv<pads=[1,1,1,1]>(p0, w1, b1) r1 = Relu(c1)
    c2 = Conv<pads=[1,1,1,1]>(r1, w2, b2) sum = Add(c2, p0) r2 = Relu(sum)
    c3 = Conv<pads=[1,1,1,1]>(r2, w3, b3) r3 = Relu(c3)
    flat = Flatten(r3) y = Gemm<transB=1>(flat, w4, b4)
}"""


def named(path):
    """Each node is called after its output."""
    model = onnx.load(path)
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    onnx.save(model, path)
    return path


def residual_network(path, outlier=-60.0):
    """A channel of `c1` that is never active has huge weights, which leaves few steps for the others."""
    normal = np.random.default_rng(0).normal
    weights = {f"w{n}": normal(0, 0.17, (8, 8 if n else 3, 3, 3)) for n in range(4)}
    weights |= {f"b{n}": normal(0, 0.1, 8) for n in range(4)}
    weights |= {"w4": normal(0, 0.1, (10, 128)), "b4": normal(0, 0.1, 10)}
    weights["w1"][0] = outlier
    weights["w4"] -= weights["w4"].mean(1, keepdims=True)
    return named(build(path, GRAPH, **{name: np.float32(values) for name, values in weights.items()}))


def images(count):
    return np.float32(np.random.default_rng(1).normal(size=(count, 1, 3, 8, 8)))


def shrink(kind, source, target, exclude=()):
    """With weights of 7 bits, so that no CPU's integer kernels saturate."""
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):
        feeds = iter({"x": image} for image in images(40))

        def get_next(self):
            return next(self.feeds, None)

    common = {"nodes_to_exclude": list(exclude), "reduce_range": True}
    if kind == "float16":
        from onnxruntime.transformers.float16 import convert_float_to_float16

        half = convert_float_to_float16(onnx.load(source), keep_io_types=True, node_block_list=list(exclude))
        onnx.save(half, target)
    elif kind == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8, **common)
    else:
        quantization.quantize_static(
            source,
            target,
            Images(),
            quant_format=quantization.QuantFormat[kind],
            activation_type=quantization.QuantType.QUInt8,
            **common,
        )
    return target
