"""A node's module and source line, in the forms that PyTorch 2.13's two exporters write."""

import onnx
import pytest

from parity_run.graph.analysis.source_locations import SourceLine, find_module_path, find_source_line

STACK = """File "project/net.py", line 13, in forward
    return self.encoder(x).softmax(-1)
  File "env/lib/python3.11/site-packages/torch/nn/modules/container.py", line 259, in forward
    input = module(input)
  File "project/torch/block.py", line 7, in forward
    y = self.norm(self.dense(x))
  File "env/lib/python3.11/site-packages/torch/nn/modules/batchnorm.py", line 210, in forward
    return F.batch_norm("""


def build_node(name="", doc_string="", **metadata):
    made = onnx.helper.make_node("Relu", ["x"], ["y"], name, doc_string)
    for key, value in metadata.items():
        made.metadata_props.add(key=f"pkg.torch.onnx.{key}", value=value)
    return made


def test_the_line_is_the_innermost_outside_torch():
    assert find_source_line(build_node(stack_trace=STACK)) == SourceLine(
        "project/torch/block.py", 7, "y = self.norm(self.dense(x))"
    )
    verbose = (
        "env\\site-packages\\torch\\nn\\linear.py(134): forward\nblock.py(7): forward\nnet.py(13): forward\n"
    )
    assert find_source_line(build_node(doc_string=verbose)) == SourceLine("block.py", 7)
    assert find_source_line(build_node(doc_string="Some words.")) is None


@pytest.mark.parametrize(
    ("made", "path"),
    [
        (build_node("node_relu", name_scopes="['', 'enc', 'enc.1', 'enc.1.bn', 'batch_norm_1']"), "enc.1.bn"),
        (build_node("node_softmax", name_scopes="['', 'softmax']"), ""),
        (build_node("/enc/enc.0/enc.0.1/fc/Gemm"), "enc.0.1.fc"),
        (build_node("/encoder/layer.2/output/LayerNorm/Add_1"), "encoder.layer.2.output.LayerNorm"),
        (build_node("/Softmax"), ""),
        (build_node("Identity_0"), None),
    ],
)
def test_the_module_is_named_as_the_source_model_names_it(made, path):
    assert find_module_path(made) == path
