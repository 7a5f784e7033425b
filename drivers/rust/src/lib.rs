//! Makes your own load and run functions an engine for parity-run, natively or as WASM.
//!
//! ```no_run
//! use parity_run_driver::{Driver, Load, Result, Tensor};
//! # struct Detector;
//! # impl Detector {
//! #     fn new(_: &[u8]) -> Result<Self> { Ok(Self) }
//! #     fn scores(&self, pixels: &[f32]) -> Vec<f32> { pixels.to_vec() }
//! # }
//!
//! fn load(request: Load) -> Result<Detector> {
//!     Detector::new(&request.model)
//! }
//!
//! fn run(detector: &mut Detector, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
//!     let scores = detector.scores(&inputs[0].values::<f32>()?);
//!     Ok(vec![Tensor::new(&[1, scores.len()], &scores)?])
//! }
//!
//! parity_run_driver::main!(Driver::new("detector", env!("CARGO_PKG_VERSION"), load, run));
//! ```

mod driver;
#[cfg_attr(all(target_family = "wasm", target_os = "unknown"), path = "host/wasm.rs")]
#[cfg_attr(not(all(target_family = "wasm", target_os = "unknown")), path = "host/native.rs")]
mod host;
mod request;
mod tensor;

pub use anyhow::Result;
pub use driver::Driver;
pub use host::log;
pub use request::{Input, Load, Size};
pub use serde_json::{Value, json};
pub use tensor::{Element, Tensor};

/// Writes the program's entry points, which serve a [`Driver`]: `main`, and for WASM `parity_main`.
#[macro_export]
macro_rules! main {
    ($driver:expr) => {
        fn main() {
            $driver.serve()
        }

        #[cfg(all(target_family = "wasm", target_os = "unknown"))]
        #[unsafe(no_mangle)]
        pub extern "C" fn parity_main() {
            $driver.serve()
        }
    };
}
