//! Reads requests: a line of JSON, then the bytes that it announces.

use std::collections::HashMap;
use std::io::BufRead;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Tensor;

/// What a load function is given.
#[derive(Debug)]
pub struct Load {
    /// The model's file.
    pub model: Vec<u8>,
    /// Files of external weights, by the location that the model gives for them.
    pub weights: HashMap<String, Vec<u8>>,
    /// The run function gets its tensors in this order.
    pub inputs: Vec<Input>,
    /// The run function returns its tensors in this order.
    pub outputs: Vec<String>,
    /// The engine's `options` in the suite.
    pub options: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Input {
    pub name: String,
    /// numpy's name for the type, such as `float32`.
    pub dtype: String,
    /// `None` where even the rank is open.
    pub shape: Option<Vec<Size>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Size {
    Fixed(usize),
    Named(String),
    Unnamed,
}

pub(crate) enum Request {
    Hello,
    Load(Load),
    Run(HashMap<String, Tensor>),
    Unknown(String),
}

#[derive(Deserialize)]
struct LoadLine {
    files: Vec<AnnouncedFile>,
    inputs: Vec<Input>,
    outputs: Vec<String>,
    #[serde(default)]
    options: Map<String, Value>,
}

#[derive(Deserialize)]
struct AnnouncedFile {
    name: String,
    bytes: usize,
}

#[derive(Deserialize)]
struct RunLine {
    inputs: Vec<AnnouncedTensor>,
}

#[derive(Deserialize)]
struct AnnouncedTensor {
    name: String,
    dtype: String,
    shape: Vec<usize>,
    bytes: usize,
}

/// `None` at the end of the input. After an error, nobody knows where the next request starts.
pub(crate) fn read(stream: &mut impl BufRead) -> Result<Option<Request>> {
    let mut text = String::new();
    if stream.read_line(&mut text)? == 0 {
        return Ok(None);
    }
    let line: Value = serde_json::from_str(&text)?;
    Ok(Some(match line["op"].as_str().context("it has no \"op\"")? {
        "hello" => Request::Hello,
        "load" => Request::Load(read_load(stream, LoadLine::deserialize(line)?)?),
        "run" => Request::Run(read_tensors(stream, RunLine::deserialize(line)?)?),
        other => Request::Unknown(other.into()),
    }))
}

fn read_load(stream: &mut impl BufRead, line: LoadLine) -> Result<Load> {
    let mut files = line.files.into_iter();
    let model = read_bytes(stream, files.next().context("it has no file")?.bytes)?;
    let weights =
        files.map(|file| Ok((file.name, read_bytes(stream, file.bytes)?))).collect::<Result<_>>()?;
    Ok(Load { model, weights, inputs: line.inputs, outputs: line.outputs, options: line.options })
}

fn read_tensors(stream: &mut impl BufRead, line: RunLine) -> Result<HashMap<String, Tensor>> {
    let mut tensors = HashMap::new();
    for AnnouncedTensor { name, dtype, shape, bytes } in line.inputs {
        tensors.insert(name, Tensor { dtype, shape, bytes: read_bytes(stream, bytes)? });
    }
    Ok(tensors)
}

fn read_bytes(stream: &mut impl BufRead, count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).with_context(|| format!("it announces {count} bytes"))?;
    Ok(bytes)
}
