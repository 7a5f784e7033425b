//! The smallest driver: an engine that takes every model for one Relu of float32, and panics on NaN.

use anyhow::ensure;
use parity_run_driver::{Driver, Load, Result, Tensor};

fn load(request: Load) -> Result<()> {
    ensure!(request.inputs.len() == 1 && request.outputs.len() == 1, "a Relu has one input and one output");
    Ok(())
}

fn run(_model: &mut (), inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let values = inputs[0].values::<f32>()?;
    assert!(!values.iter().any(|value| value.is_nan()), "the input holds NaN");
    let rectified: Vec<f32> = values.iter().map(|value| value.max(0.0)).collect();
    Ok(vec![Tensor::new(&inputs[0].shape, &rectified)?])
}

parity_run_driver::main!(Driver::new("relu", env!("CARGO_PKG_VERSION"), load, run));
