use std::io::BufRead;

use anyhow::ensure;
use parity_run_driver::{Driver, Load, Result, Size, Tensor, Value, json};

/// An engine whose outputs are its inputs, and whose details are what it was given.
fn echo() -> Driver<Load> {
    fn load(request: Load) -> Result<Load> {
        ensure!(request.model == b"good", "a bad model");
        Ok(request)
    }
    Driver::new("echo", "1.2", load, |_, inputs| Ok(inputs))
        .with_details(|load| json!({"weights": load.weights, "options": load.options}))
}

fn message(line: Value, bytes: &[u8]) -> Vec<u8> {
    [format!("{line}\n").as_bytes(), bytes].concat()
}

fn load(model: &[u8], outputs: &[&str]) -> Vec<u8> {
    let input = |name| json!({"name": name, "dtype": "uint8", "shape": [null]});
    let files = json!([{"name": "m.onnx", "bytes": model.len()}, {"name": "w", "bytes": 1}]);
    let line = json!({
        "op": "load", "files": files, "inputs": [input("a"), input("b")], "outputs": outputs,
        "options": {"fast": true}, "from_a_later_version": 1,
    });
    message(line, &[model, b"\n"].concat())
}

fn run(inputs: &[(&str, &[u8])]) -> Vec<u8> {
    let announced: Vec<Value> = inputs
        .iter()
        .map(|(name, bytes)| json!({"name": name, "dtype": "uint8", "shape": [bytes.len()], "bytes": bytes.len()}))
        .collect();
    let bytes: Vec<u8> = inputs.iter().flat_map(|(_, bytes)| bytes.to_vec()).collect();
    message(json!({"op": "run", "inputs": announced}), &bytes)
}

fn answers(requests: &[Vec<u8>]) -> Vec<(Value, Vec<u8>)> {
    let mut written = vec![];
    echo().serve_on(&requests.concat()[..], &mut written).unwrap();
    let (mut rest, mut answers) = (&written[..], vec![]);
    while !rest.is_empty() {
        let mut text = String::new();
        rest.read_line(&mut text).unwrap();
        let line: Value = serde_json::from_str(&text).unwrap();
        let outputs = line["outputs"].as_array().into_iter().flatten();
        let count: u64 = outputs.map(|output| output["bytes"].as_u64().unwrap()).sum();
        let bytes;
        (bytes, rest) = rest.split_at(count as usize);
        answers.push((line, bytes.to_vec()));
    }
    answers
}

#[test]
fn an_unknown_op_is_refused_and_the_program_goes_on() {
    let answers = answers(&[message(json!({"op": "dance"}), b""), message(json!({"op": "hello"}), b"")]);
    assert_eq!(answers[0].0, json!({"error": "unknown op \"dance\""}));
    assert_eq!(answers[1].0, json!({"protocol": 1, "name": "echo", "version": "1.2"}));
}

#[test]
fn inputs_arrive_in_the_order_of_the_load() {
    let answers = answers(&[load(b"good", &["x", "y"]), run(&[("b", b"\n\n"), ("a", b"\xff")])]);
    assert_eq!(answers[0].0, json!({"details": {"weights": {"w": [10]}, "options": {"fast": true}}}));
    assert_eq!(answers[1].0["outputs"][1], json!({"dtype": "uint8", "shape": [2], "bytes": 2}));
    assert_eq!(answers[1].1, b"\xff\n\n");
}

#[test]
fn a_failed_load_leaves_no_model() {
    let requests = [load(b"good", &["x", "y"]), load(b"bad", &["x", "y"]), run(&[("a", b"1"), ("b", b"2")])];
    let answers = answers(&requests);
    assert_eq!(answers[1].0, json!({"error": "a bad model"}));
    assert_eq!(answers[2].0, json!({"error": "no model is loaded"}));
}

#[test]
fn tensors_that_do_not_match_the_load_are_refused() {
    let answers = answers(&[
        load(b"good", &["x"]),
        run(&[("a", b"1")]),
        run(&[("a", b"1"), ("b", b"2"), ("c", b"3")]),
        run(&[("a", b"1"), ("b", b"2")]),
    ]);
    assert_eq!(answers[1].0["error"], "the input \"b\" is missing");
    assert_eq!(answers[2].0["error"], "the model was loaded without the inputs [\"c\"]");
    assert_eq!(answers[3].0["error"], "the run function gave 2 outputs, and the model has 1");
}

#[test]
fn a_request_cut_anywhere_fails_without_an_answer() {
    let request = load(b"good", &["x", "y"]);
    for length in 1..request.len() {
        let mut written = vec![];
        assert!(echo().serve_on(&request[..length], &mut written).is_err());
        assert!(written.is_empty());
    }
}

#[test]
fn a_size_is_a_number_a_name_or_null() {
    let sizes: Vec<Size> = serde_json::from_value(json!([2, "T", null])).unwrap();
    assert_eq!(sizes, [Size::Fixed(2), Size::Named("T".into()), Size::Unnamed]);
}

#[test]
fn values_are_little_endian_and_never_cast() {
    let tensor = Tensor::new(&[2], &[1i16, -2]).unwrap();
    assert_eq!((tensor.dtype.as_str(), &tensor.bytes[..]), ("int16", &[1, 0, 254, 255][..]));
    assert_eq!(tensor.values::<i16>().unwrap(), [1, -2]);
    assert!(tensor.values::<u16>().is_err());
    assert!(Tensor::new(&[3], &[1i16, -2]).is_err());
}
