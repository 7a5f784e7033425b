parity_run_driver::main!(parity_run_tract::driver(parity_run_tract::run));
