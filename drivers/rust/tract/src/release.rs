//! Which release of tract was linked.

use tract_nnef::prelude::*;

const PROPERTY: &str = "tract_nnef_ser_version";

/// tract has no constant for its version, but stamps it on each model that it writes as NNEF. Unlike a lock
/// file that was read at build time, that is right in any workspace. All of tract's crates share one version.
pub fn version() -> String {
    stamped_version().unwrap_or_else(|error| panic!("tract does not tell its version: {error:#}"))
}

fn stamped_version() -> TractResult<String> {
    let mut model = TypedModel::default();
    let input = model.add_source("input", f32::fact([1]))?;
    model.outputs = vec![input];
    let nnef = tract_nnef::nnef();
    let read_back = nnef.model_for_proto_model(&tract_nnef::ser::to_proto_model(&nnef, &model)?)?;
    let stamp = read_back.properties[PROPERTY].to_plain_array_view::<String>()?;
    Ok(stamp.iter().cloned().collect())
}
