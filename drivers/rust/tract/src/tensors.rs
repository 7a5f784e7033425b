//! Tensors into and out of tract.

use parity_run_driver::{Result, Tensor};
use tract_onnx::prelude::{DatumType, Tensor as TractTensor};
use tract_onnx::tract_hir::internal::{bail, ensure};

const _: () = assert!(cfg!(target_endian = "little"), "the protocol's bytes are used as they are");

const TYPES: [(&str, DatumType); 12] = [
    ("bool", DatumType::Bool),
    ("float16", DatumType::F16),
    ("float32", DatumType::F32),
    ("float64", DatumType::F64),
    ("int8", DatumType::I8),
    ("int16", DatumType::I16),
    ("int32", DatumType::I32),
    ("int64", DatumType::I64),
    ("uint8", DatumType::U8),
    ("uint16", DatumType::U16),
    ("uint32", DatumType::U32),
    ("uint64", DatumType::U64),
];

pub fn to_tract(tensor: &Tensor) -> Result<TractTensor> {
    let Tensor { dtype, shape, bytes } = tensor;
    let Some(&(_, datum_type)) = TYPES.iter().find(|(name, _)| name == dtype) else {
        bail!("the tract driver takes no {dtype} tensor");
    };
    let size = shape.iter().product::<usize>() * datum_type.size_of();
    ensure!(size == bytes.len(), "{dtype} of shape {shape:?} takes {size} bytes, not {}", bytes.len());
    if datum_type == DatumType::Bool {
        return TractTensor::from_shape(shape, &tensor.values::<bool>()?);
    }
    // SAFETY: the length fits the shape, and any bytes are a valid number.
    unsafe { TractTensor::from_raw_dt(datum_type, shape, bytes) }
}

pub fn from_tract(tensor: &TractTensor) -> Result<Tensor> {
    // Sizes, which ONNX holds as int64, have a type of their own in tract.
    if tensor.datum_type() == DatumType::TDim {
        return from_tract(&*tensor.cast_to::<i64>()?);
    }
    let datum_type = tensor.datum_type().unquantized();
    let Some(&(dtype, _)) = TYPES.iter().find(|(_, known)| *known == datum_type) else {
        bail!("the tract driver returns no {datum_type:?} tensor");
    };
    Ok(Tensor { dtype: dtype.into(), shape: tensor.shape().into(), bytes: tensor.as_bytes().into() })
}
