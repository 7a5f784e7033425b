//! Moves external weights into the model, since tract would look for them in a file system.

use std::collections::HashMap;

use parity_run_driver::Result;
use tract_onnx::pb::tensor_proto::DataLocation;
use tract_onnx::pb::{GraphProto, TensorProto};
use tract_onnx::tract_hir::internal::TractErrorContext;

type Files = HashMap<String, Vec<u8>>;

pub fn inline(graph: &mut GraphProto, files: &Files) -> Result<()> {
    for tensor in &mut graph.initializer {
        inline_tensor(tensor, files)?;
    }
    for attribute in graph.node.iter_mut().flat_map(|node| &mut node.attribute) {
        for tensor in attribute.t.iter_mut().chain(&mut attribute.tensors) {
            inline_tensor(tensor, files)?;
        }
        for subgraph in attribute.g.iter_mut().chain(&mut attribute.graphs) {
            inline(subgraph, files)?;
        }
    }
    Ok(())
}

fn inline_tensor(tensor: &mut TensorProto, files: &Files) -> Result<()> {
    if tensor.data_location == Some(DataLocation::External as i32) {
        let bytes = external_bytes(tensor, files).with_context(|| format!("the weight {:?}", tensor.name))?;
        tensor.raw_data = bytes.to_vec();
        tensor.data_location = None;
    }
    Ok(())
}

fn external_bytes<'a>(tensor: &TensorProto, files: &'a Files) -> Result<&'a [u8]> {
    let entry = |key| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
    let number = |key| entry(key).map(|text| text.parse::<usize>()).transpose();
    let location = entry("location").context("it has no location")?;
    let file = files.get(location).with_context(|| format!("its file {location:?} was not sent"))?;
    let rest = file.get(number("offset")?.unwrap_or(0)..);
    let length = number("length")?;
    rest.and_then(|rest| rest.get(..length.unwrap_or(rest.len())))
        .with_context(|| format!("it lies past the end of {location:?}, which has {} bytes", file.len()))
}
