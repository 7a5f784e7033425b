"""Write the small models in stand_ins/, which let the shipped suites run with no network.

Each has the layers of a real architecture, a few channels wide, with seeded random weights.

    python models/build_stand_ins.py [FOLDER]
"""

import math
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Net:
    """A graph under construction. Methods take and return tensor names."""

    def __init__(self, input_name, shape):
        self.input = helper.make_tensor_value_info(input_name, TensorProto.FLOAT, shape)
        self.nodes, self.weights = [], []
        self.channels = {}
        self.random = np.random.RandomState(0)  # the one generator whose stream numpy never changes

    def op(self, kind, *inputs, channels=None, **attributes):
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels.get(inputs[0])
        return name

    def constant(self, value, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape, spread=0.1, mean=0.0):
        # Whole numbers and one division give the same bits on every machine.
        steps = self.random.randint(-1000, 1001, shape, np.int32)
        return self.constant(mean + steps / (1000 / spread), np.float32)

    def conv(self, x, channels, *kernel, stride=1, dilation=1):
        taken = self.channels[x]
        weight = self.weight(channels, taken, *kernel, spread=math.sqrt(6 / (taken * math.prod(kernel))))
        return self.op(
            "Conv",
            x,
            weight,
            self.weight(channels),
            channels=channels,
            kernel_shape=kernel,
            strides=np.broadcast_to(stride, len(kernel)).tolist(),
            dilations=[dilation] * len(kernel),
            pads=[dilation * (size // 2) for size in kernel] * 2,
        )

    def norm(self, x, scale=1.0):
        statistics = [self.weight(self.channels[x], mean=mean) for mean in (scale, 0, 0, 1)]
        return self.op("BatchNormalization", x, *statistics)

    def layer(self, x, channels, *kernel, **options):
        return self.op("Relu", self.norm(self.conv(x, channels, *kernel, **options)))

    def dense(self, x, channels):
        taken = self.channels[x]
        product = self.op("MatMul", x, self.weight(taken, channels, spread=math.sqrt(3 / taken)))
        return self.op("Add", product, self.weight(channels), channels=channels)

    def join(self, *parts):
        return self.op("Concat", *parts, axis=1, channels=sum(self.channels[part] for part in parts))

    def recurrent(self, kind, x, hidden, directions=1):
        """[time, batch, features] to [time, directions, batch, hidden]."""
        rows = hidden * {"GRU": 3, "LSTM": 4}[kind]
        return self.op(
            kind,
            x,
            self.weight(directions, rows, self.channels[x], spread=0.4),
            self.weight(directions, rows, hidden, spread=0.3),
            self.weight(directions, 2 * rows),
            channels=hidden * directions,
            hidden_size=hidden,
            direction="bidirectional" if directions == 2 else "forward",
        )

    def model(self, output_name, shape):
        """The last node gives the output."""
        self.nodes[-1].output[0] = output_name
        output = helper.make_tensor_value_info(output_name, TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "stand_in", [self.input], [output], self.weights)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.checker.check_model(model, full_check=True)
        return model


def residual_block(net, x, channels, stride=1):
    inner = net.layer(x, channels, 3, 3, stride=stride)
    inner = net.norm(net.conv(inner, channels, 3, 3), scale=0.3)
    shortcut = x if stride == 1 else net.conv(x, channels, 1, 1, stride=stride)
    return net.op("Relu", net.op("Add", inner, shortcut))


def spectrogram_as_image(net):
    by_band = net.op("Transpose", "feats", perm=[0, 2, 1])
    return net.op("Unsqueeze", by_band, net.constant([1]), channels=1)


def bands_into_channels(net, x, bands):
    channels = net.channels[x] * bands
    return net.op("Reshape", x, net.constant([0, channels, -1]), channels=channels)


def mean_over_time(net, x):
    return net.op("ReduceMean", x, axes=[2])


def embedding(net, x, average=mean_over_time):
    """Pool the mean and the deviation over time, as every speaker model ends."""
    mean = average(net, x)
    centred = net.op("Sub", x, mean)
    variance = average(net, net.op("Mul", centred, centred))
    deviation = net.op("Sqrt", net.op("Add", variance, net.constant(1e-5, np.float32)))
    net.dense(net.op("Flatten", net.join(mean, deviation)), 16)
    return net.model("embs", ["B", 16])


def resnet34():
    net = Net("feats", ["B", "T", 80])
    x = net.layer(spectrogram_as_image(net), 4, 3, 3)
    for channels, blocks, stride in [(4, 3, 1), (6, 4, 2), (8, 6, 2), (8, 3, 2)]:
        for block in range(blocks):
            x = residual_block(net, x, channels, 1 if block else stride)
    return embedding(net, bands_into_channels(net, x, 10))


def campplus():
    """A 2-D front end, then densely joined time-delay layers, each masked by its context."""
    net = Net("feats", ["B", "T", 80])
    x = net.layer(spectrogram_as_image(net), 4, 3, 3)
    for _ in range(2):
        x = residual_block(net, x, 4, stride=(2, 1))
    x = net.layer(x, 4, 3, 3, stride=(2, 1))
    x = net.layer(bands_into_channels(net, x, 10), 16, 5, stride=2)
    for dilation in (1, 2, 2):
        for _ in range(2):
            narrow = net.layer(x, 16, 1)
            nearby = net.op("AveragePool", narrow, kernel_shape=[25], pads=[12, 12])
            context = net.op("Add", nearby, mean_over_time(net, narrow))
            mask = net.op("Sigmoid", net.conv(net.op("Relu", net.conv(context, 8, 1)), 8, 1))
            x = net.join(x, net.op("Mul", net.conv(narrow, 8, 3, dilation=dilation), mask))
        x = net.layer(x, 16, 1)
    return embedding(net, x)


def ecapa():
    """Dilated Res2 blocks with squeeze and excitation, joined and pooled by attention."""
    net = Net("feats", ["B", "T", 80])
    x = net.layer(net.op("Transpose", "feats", perm=[0, 2, 1], channels=80), 16, 5)
    blocks = []
    for dilation in (2, 3, 4):
        inner, groups = net.layer(x, 16, 1), []
        for start in range(0, 16, 4):
            group = net.op("Slice", inner, *(net.constant([n]) for n in (start, start + 4, 1)), channels=4)
            if groups:
                group = net.layer(net.op("Add", group, groups[-1]), 4, 3, dilation=dilation)
            groups.append(group)
        inner = net.layer(net.join(*groups), 16, 1)
        squeezed = net.op("Relu", net.conv(mean_over_time(net, inner), 8, 1))
        x = net.op("Add", x, net.op("Mul", inner, net.op("Sigmoid", net.conv(squeezed, 16, 1))))
        blocks.append(x)
    x = net.layer(net.join(*blocks), 32, 1)
    attention = net.op("Softmax", net.conv(net.op("Tanh", net.conv(x, 8, 1)), 32, 1), axis=2)
    return embedding(
        net, x, lambda net, x: net.op("ReduceSum", net.op("Mul", x, attention), net.constant([2]))
    )


def unet_detector():
    """Two score maps, for characters and for the links between them. Sides are multiples of 8."""
    net = Net("image", ["B", 3, "H", "W"])
    x, skips = "image", []
    net.channels[x] = 3
    for channels in (6, 8, 12):
        skips.append(net.layer(x, channels, 3, 3))
        x = net.op("MaxPool", skips[-1], kernel_shape=[2, 2], strides=[2, 2])
    x = net.layer(x, 16, 3, 3)
    for skip in reversed(skips):
        doubled = net.op("Resize", x, "", net.constant([1, 1, 2, 2], np.float32), mode="linear")
        x = net.layer(net.join(doubled, skip), net.channels[skip], 3, 3)
    net.op("Sigmoid", net.conv(x, 2, 1, 1))
    return net.model("scores", ["B", 2, "H", "W"])


def crnn():
    """Convolutions over a line of text, a bidirectional LSTM, and 37 classes for every fourth column."""
    net = Net("image", [1, 1, 32, "W"])
    x = "image"
    net.channels[x] = 1
    for channels, pool in [(6, [2, 2]), (8, [2, 2]), (12, [2, 1]), (12, [2, 1])]:
        x = net.op("MaxPool", net.layer(x, channels, 3, 3), kernel_shape=pool, strides=pool)
    x = net.op("Transpose", bands_into_channels(net, x, 2), perm=[2, 0, 1])
    x = net.op("Transpose", net.recurrent("LSTM", x, 16, directions=2), perm=[2, 0, 1, 3])
    net.op("LogSoftmax", net.dense(net.op("Reshape", x, net.constant([0, 0, 32])), 37), axis=2)
    return net.model("log_probabilities", [1, "columns", 37])


def streaming():
    """A keyword spotter that looks only three frames ahead, so that it can be run in chunks."""
    net = Net("feats", [1, 40, "T"])
    net.channels["feats"] = 40
    x = net.layer(net.layer("feats", 16, 3), 16, 3, dilation=2)
    x = net.recurrent("GRU", net.op("Transpose", x, perm=[2, 0, 1]), 16)
    x = net.op("Transpose", net.op("Squeeze", x, net.constant([1])), perm=[1, 2, 0])
    net.op("Sigmoid", net.conv(x, 4, 1))
    return net.model("scores", [1, 4, "T"])


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "stand_ins"
    folder.mkdir(parents=True, exist_ok=True)
    for build in (resnet34, campplus, ecapa, unet_detector, crnn, streaming):
        onnx.save(build(), folder / f"{build.__name__}_stand_in.onnx")


if __name__ == "__main__":
    main()
