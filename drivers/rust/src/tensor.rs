//! Tensors as they travel: row-major, little-endian bytes.

use anyhow::{Result, ensure};

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// numpy's name for the type, such as `float32`.
    pub dtype: String,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Tensor {
    /// `values` are in row-major order.
    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        let count: usize = shape.iter().product();
        ensure!(count == values.len(), "the shape {shape:?} holds {count} values, not {}", values.len());
        let mut bytes = Vec::with_capacity(size_of_val(values));
        for value in values {
            value.append_to(&mut bytes);
        }
        Ok(Self { dtype: T::DTYPE.into(), shape: shape.into(), bytes })
    }

    /// The values in row-major order. Another type than the tensor's own is an error, never a cast.
    pub fn values<T: Element>(&self) -> Result<Vec<T>> {
        ensure!(self.dtype == T::DTYPE, "the tensor is {}, but was read as {}", self.dtype, T::DTYPE);
        Ok(self.bytes.chunks_exact(size_of::<T>()).map(T::from_bytes).collect())
    }
}

/// A type of Rust's own that a tensor can hold. For others, such as float16, use [`Tensor::bytes`].
pub trait Element: Copy {
    const DTYPE: &'static str;
    fn from_bytes(bytes: &[u8]) -> Self;
    fn append_to(self, bytes: &mut Vec<u8>);
}

impl Element for bool {
    const DTYPE: &'static str = "bool";

    fn from_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }

    fn append_to(self, bytes: &mut Vec<u8>) {
        bytes.push(self.into());
    }
}

macro_rules! numbers {
    ($($number:ty => $dtype:literal),*) => {$(
        impl Element for $number {
            const DTYPE: &'static str = $dtype;

            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("the bytes of one element"))
            }

            fn append_to(self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}

numbers!(f32 => "float32", f64 => "float64");
numbers!(i8 => "int8", i16 => "int16", i32 => "int32", i64 => "int64");
numbers!(u8 => "uint8", u16 => "uint16", u32 => "uint32", u64 => "uint64");
