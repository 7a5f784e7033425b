//! tract as an engine for parity-run. A driver of your own can use its parts.

mod release;
mod tensors;
mod weights;

use parity_run_driver::{Driver, Input, Load, Result, Size, Tensor, Value, json};
use tract_onnx::model::ParseResult;
use tract_onnx::prelude::*;
use tract_onnx::tract_hir::infer::{DimFact, ShapeFactoid};
use tract_onnx::tract_hir::internal::{TractErrorContext, bail, ensure};

pub use release::version;
pub use tensors::{from_tract, to_tract};

pub type Plan = Arc<TypedRunnableModel>;

/// tract's driver, with [`run`] or a function of your own around it.
pub fn driver(run: fn(&mut Plan, Vec<Tensor>) -> Result<Vec<Tensor>>) -> Driver<Plan> {
    Driver::new("tract", &version(), load, run).with_details(|_| json!({"target": target()}))
}

pub fn load(request: Load) -> Result<Plan> {
    let optimize = wants_optimizer(&request)?;
    let model = parse(request)?.into_typed()?;
    if optimize { model.into_optimized()?.into_runnable() } else { model.into_runnable() }
}

pub fn run(plan: &mut Plan, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let inputs = inputs.iter().map(|input| Ok(to_tract(input)?.into())).collect::<Result<_>>()?;
    plan.run(inputs)?.iter().map(|output| from_tract(output)).collect()
}

fn wants_optimizer(request: &Load) -> Result<bool> {
    if let Some(unknown) = request.options.keys().find(|key| *key != "optimize") {
        bail!("unknown option {unknown:?}: the tract driver has only \"optimize\"");
    }
    let optimize = request.options.get("optimize").map_or(Some(true), Value::as_bool);
    optimize.context("the option \"optimize\" must be true or false")
}

fn parse(request: Load) -> Result<InferenceModel> {
    let onnx = tract_onnx::onnx();
    let mut proto = onnx.proto_model_for_read(&mut &request.model[..])?;
    weights::inline(proto.graph.as_mut().context("the model has no graph")?, &request.weights)?;
    // A WASM program has 4 GiB at most.
    drop((request.model, request.weights));

    let ParseResult { mut model, unresolved_inputs, outlets_by_name } = onnx.parse(&proto, None)?;
    ensure!(unresolved_inputs.is_empty(), "nothing in the model computes {unresolved_inputs:?}");
    let outlet = |name: &String| {
        outlets_by_name.get(name).copied().with_context(|| format!("the model has no tensor {name:?}"))
    };
    let inputs = request.inputs.iter().map(|input| outlet(&input.name)).collect::<Result<Vec<_>>>()?;
    let own = model.input_outlets()?;
    ensure!(
        own.len() == inputs.len() && own.iter().all(|input| inputs.contains(input)),
        "tract finds the inputs {:?}, which are not those of the request",
        own.iter().map(|input| &model.node(input.node).name).collect::<Vec<_>>()
    );
    model.inputs = inputs;
    model.outputs = request.outputs.iter().map(outlet).collect::<Result<_>>()?;
    for (position, input) in request.inputs.iter().enumerate() {
        pin(&mut model, position, input)?;
    }
    Ok(model)
}

/// A size that the request fixes replaces the file's. An open one stays as tract read it from the file.
fn pin(model: &mut InferenceModel, position: usize, input: &Input) -> Result<()> {
    let Some(shape) = &input.shape else { return Ok(()) };
    let fact = model.input_fact(position)?.clone();
    let sizes = shape.iter().enumerate().map(|(axis, size)| match (size, fact.shape.dim(axis)) {
        (Size::Fixed(size), _) => DimFact::from(TDim::from(*size)),
        (_, Some(declared)) => declared,
        (Size::Named(name), None) => DimFact::from(TDim::from(model.symbols.sym(name))),
        (Size::Unnamed, None) => DimFact::default(),
    });
    let pinned = ShapeFactoid::closed(sizes.collect());
    model.set_input_fact(position, fact.with_shape(pinned))
}

/// In WASM, tract's kernels are chosen when it is compiled.
fn target() -> String {
    let simd = if cfg!(target_feature = "relaxed-simd") {
        "+relaxed-simd"
    } else if cfg!(target_feature = "simd128") {
        "+simd128"
    } else {
        ""
    };
    format!("{}{simd}", std::env::consts::ARCH)
}
