"""Small modules that tracing gets wrong. As a script, it exports those that its arguments name."""

import sys
import warnings

import torch
from torch import nn


class Mean(nn.Module):
    def forward(self, x):
        return x.sum(1) / x.shape[1]


class FrozenMean(nn.Module):
    def forward(self, x):
        return x.sum(1) / frozen(x.shape[1])


def frozen(size):
    """The older exporter freezes `int(size)`. Dynamo keeps that open, so it is handed the traced length."""
    return LENGTH if torch.compiler.is_exporting() else int(size)


class Masker(nn.Module):
    def forward(self, x, mask):
        return x * mask[..., None]


class LongMasker(nn.Module):
    def forward(self, x, mask):
        if x.shape[1] > 8:
            x = x * mask[..., None]
        return x


class ShortMasker(nn.Module):
    def forward(self, x, mask):
        if x.shape[1] <= 8:
            x = x * mask[..., None]
        return x


class MaskerOfPadding(nn.Module):
    """As Hugging Face's models do, it skips a mask of all ones. Dynamo cannot trace that, so it is told."""

    def forward(self, x, mask):
        if not torch.compiler.is_exporting() and not mask.all():
            x = x * mask[..., None]
        return x


class Optional(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.short, self.after = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, mask):
        x = self.before(x)
        if x.shape[1] <= 8:
            x = self.short(x)
        return self.after(x)


class Between(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, mask):
        x = self.before(x)
        if x.shape[1] > 8:
            x *= mask[..., None]
        return self.after(x)


class Slicer(nn.Module):
    def forward(self, x, mask):
        return x[:, : frozen(x.shape[1])]


class Net(nn.Module):
    """Around the part under test: a pair that exporters fuse, work in place, and a layer that is shared."""

    def __init__(self, part=Masker, pool=Mean):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4), nn.ReLU(inplace=True))
        self.stem[1].running_mean += 0.1
        self.act, self.drop = nn.Tanh(), nn.Dropout(0.5)
        self.body = nn.ModuleDict({"part": part()})
        self.pool, self.head = pool(), nn.Linear(4, 3)

    def forward(self, x, mask):
        x = self.drop(self.act(self.stem(x.transpose(1, 2)).transpose(1, 2) + x))
        x = self.act(self.body["part"](x, mask)) + mask[..., None]
        return {"logits": self.head(self.pool(x))}


def sound():
    return Net().eval()


def length():
    return Net(pool=FrozenMean).eval()


def branch_lost():
    return Net(LongMasker).eval()


def branch_kept():
    return Net(ShortMasker).eval()


def padding():
    return Net(MaskerOfPadding).eval()


def layer_kept():
    return Net(Optional).eval()


def between():
    return Net(Between).eval()


def cut_short():
    return Net(Slicer).eval()


def other_statistics():
    net = Net().eval()
    net.stem[1].running_var *= 2
    return net


def training():
    net = Net().eval()
    net.drop.train()
    return net


LENGTH = 5


def export(build, dynamo):
    net, axes = build(), {0: "B", 1: "T"}
    options = {"dynamic_shapes": (axes, axes), "verbose": False}
    if not dynamo:
        options = {"dynamic_axes": {"x": axes, "mask": axes}, "training": torch.onnx.TrainingMode.PRESERVE}
    path = f"{build.__name__}_{'dynamo' if dynamo else 'script'}.onnx"
    example = torch.rand(2, LENGTH, 4), torch.ones(2, LENGTH)
    torch.onnx.export(net, example, path, dynamo=dynamo, input_names=["x", "mask"], **options)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for file in sys.argv[1:]:
        name, _, exporter = file.rpartition("_")
        export(globals()[name], exporter == "dynamo")
