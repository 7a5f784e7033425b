//! tract behind glue with a planted fault, to see a suite turn red: each input is laid out with its last two
//! axes swapped, under the right shape.

use parity_run_driver::{Result, Tensor};
use parity_run_tract::{Plan, from_tract, to_tract};

fn swap_layout(input: Tensor) -> Result<Tensor> {
    let rank = input.shape.len();
    if rank < 2 {
        return Ok(input);
    }
    let swapped = to_tract(&input)?.move_axis(rank - 1, rank - 2)?;
    Ok(Tensor { shape: input.shape, ..from_tract(&swapped)? })
}

fn run(plan: &mut Plan, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    parity_run_tract::run(plan, inputs.into_iter().map(swap_layout).collect::<Result<_>>()?)
}

parity_run_driver::main!(parity_run_tract::driver(run));
