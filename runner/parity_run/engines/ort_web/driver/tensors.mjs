// Tensors into and out of onnxruntime-web. Its names for these types are numpy's.

const ARRAYS = new Map([
  ["bool", Uint8Array],
  ["float16", Uint16Array],
  ["float32", Float32Array],
  ["float64", Float64Array],
  ["int8", Int8Array],
  ["int16", Int16Array],
  ["int32", Int32Array],
  ["int64", BigInt64Array],
  ["uint8", Uint8Array],
  ["uint16", Uint16Array],
  ["uint32", Uint32Array],
  ["uint64", BigUint64Array],
]);

export function toTensor(ort, { dtype, shape }, bytes) {
  const TypedArray = ARRAYS.get(dtype);
  if (!TypedArray) throw new Error(`onnxruntime-web takes no ${dtype} tensor`);
  return new ort.Tensor(dtype, new TypedArray(bytes.buffer), shape);
}

export function toBytes({ type, data }) {
  if (!ARRAYS.has(type)) throw new Error(`the protocol cannot carry a ${type} tensor`);
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}
