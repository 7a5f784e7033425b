//! Answers requests with the user's functions.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::HashMap;
use std::io::{BufReader, BufWriter, Read, Write};
use std::panic::{self, PanicHookInfo};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::request::{self, Request};
use crate::{Load, Tensor, host};

const PROTOCOL: u32 = 1;

type RunFunction<Model> = fn(&mut Model, Vec<Tensor>) -> Result<Vec<Tensor>>;

/// An engine: a function that loads a model, and one that runs it.
///
/// An error from either is the engine's refusal, and the program goes on. A panic is a crash: it ends the
/// program, as it must in WASM, with its message at the end of the log.
pub struct Driver<Model> {
    name: String,
    version: String,
    load: fn(Load) -> Result<Model>,
    run: RunFunction<Model>,
    details: Option<fn(&Model) -> Value>,
    session: Option<Session<Model>>,
}

struct Session<Model> {
    model: Model,
    inputs: Vec<String>,
    output_count: usize,
}

struct Answer {
    line: Value,
    tensors: Vec<Tensor>,
}

impl From<Value> for Answer {
    fn from(line: Value) -> Self {
        Self { line, tensors: vec![] }
    }
}

impl<Model> Driver<Model> {
    /// Reports show `name` and `version`. Each call of `run` must start from a fresh state.
    pub fn new(name: &str, version: &str, load: fn(Load) -> Result<Model>, run: RunFunction<Model>) -> Self {
        Self { name: name.into(), version: version.into(), load, run, details: None, session: None }
    }

    /// Adds a JSON object that reports show for a loaded model, such as its device or precision.
    pub fn with_details(self, details: fn(&Model) -> Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// Answers parity-run until its requests end. [`main!`](crate::main) calls this.
    pub fn serve(self) {
        panic::set_hook(Box::new(log_panic));
        let answers = host::answers().expect("standard output is open");
        if let Err(error) = self.serve_on(host::requests(), answers) {
            host::log(&format!("{error:#}"));
            host::fail();
        }
    }

    /// Answers on streams of your choice. It fails on a request that breaks the protocol.
    pub fn serve_on(mut self, requests: impl Read, answers: impl Write) -> Result<()> {
        let (mut requests, mut answers) = (BufReader::new(requests), BufWriter::new(answers));
        while let Some(request) = request::read(&mut requests).context("cannot read the request")? {
            let answer = self.answer(request);
            let answer = answer.unwrap_or_else(|error| json!({"error": format!("{error:#}")}).into());
            write(&mut answers, &answer).context("cannot write the answer")?;
        }
        Ok(())
    }

    fn answer(&mut self, request: Request) -> Result<Answer> {
        match request {
            Request::Hello => {
                Ok(json!({"protocol": PROTOCOL, "name": self.name, "version": self.version}).into())
            }
            Request::Load(load) => self.answer_load(load),
            Request::Run(tensors) => self.answer_run(tensors),
            Request::Unknown(op) => Err(anyhow!("unknown op {op:?}")),
        }
    }

    fn answer_load(&mut self, request: Load) -> Result<Answer> {
        // Dropped first, so that the old model never answers for one that failed to load.
        self.session = None;
        let inputs = request.inputs.iter().map(|input| input.name.clone()).collect();
        let output_count = request.outputs.len();
        let model = (self.load)(request)?;
        let line = self.details.map_or(json!({}), |details| json!({"details": details(&model)}));
        self.session = Some(Session { model, inputs, output_count });
        Ok(line.into())
    }

    fn answer_run(&mut self, mut tensors: HashMap<String, Tensor>) -> Result<Answer> {
        let session = self.session.as_mut().context("no model is loaded")?;
        let take = |name| tensors.remove(name).with_context(|| format!("the input {name:?} is missing"));
        let inputs = session.inputs.iter().map(take).collect::<Result<_>>()?;
        ensure!(tensors.is_empty(), "the model was loaded without the inputs {:?}", tensors.keys());

        let start = host::now();
        let outputs = (self.run)(&mut session.model, inputs)?;
        let seconds = start.map(|start| start.elapsed().as_secs_f64());

        let (given, wanted) = (outputs.len(), session.output_count);
        ensure!(given == wanted, "the run function gave {given} outputs, and the model has {wanted}");
        let announced: Vec<Value> = outputs
            .iter()
            .map(|output| json!({"dtype": output.dtype, "shape": output.shape, "bytes": output.bytes.len()}))
            .collect();
        let mut line = json!({"outputs": announced});
        if let Some(seconds) = seconds {
            line["seconds"] = seconds.into();
        }
        Ok(Answer { line, tensors: outputs })
    }
}

fn write(stream: &mut impl Write, answer: &Answer) -> std::io::Result<()> {
    writeln!(stream, "{}", answer.line)?;
    for tensor in &answer.tensors {
        stream.write_all(&tensor.bytes)?;
    }
    stream.flush()
}

/// Rust's own hook says nothing in WASM. Elsewhere its backtrace would push the message off the log's end.
fn log_panic(panic: &PanicHookInfo) {
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        host::log(&backtrace.to_string());
    }
    host::log(&panic.to_string());
}
