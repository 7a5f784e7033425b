models:
  - {name: one_turn, path: sum.onnx, golden: one_turn.npz, inputs: {x: {value: [1, 2]}, state: {fill: 10}}}
  - name: three_turns
    path: sum.onnx
    golden: three_turns.npz
    inputs: {x: {value: [1, 2]}, state: {fill: 10}}
    steps: 3
    carry: {total: state}
