//! wasm32-unknown-unknown has no streams and no clock. The host lends three functions instead.

use std::io::{self, Read, Write};
use std::time::Instant;

mod imports {
    #[link(wasm_import_module = "parity")]
    unsafe extern "C" {
        pub fn read(pointer: *mut u8, length: usize) -> usize;
        pub fn write(pointer: *const u8, length: usize) -> usize;
        pub fn log(pointer: *const u8, length: usize) -> usize;
    }
}

struct Requests;

impl Read for Requests {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the host writes at most `length` bytes.
        Ok(unsafe { imports::read(buffer.as_mut_ptr(), buffer.len()) })
    }
}

struct Sink(unsafe extern "C" fn(*const u8, usize) -> usize);

impl Write for Sink {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        // SAFETY: the host reads at most `length` bytes.
        Ok(unsafe { self.0(buffer.as_ptr(), buffer.len()) })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a line to the log, whose end parity-run shows after a crash. Unlike `eprintln!`, it works in WASM.
pub fn log(line: &str) {
    let _ = writeln!(Sink(imports::log), "{line}");
}

pub fn requests() -> impl Read {
    Requests
}

pub fn answers() -> io::Result<impl Write> {
    Ok(Sink(imports::write))
}

pub fn now() -> Option<Instant> {
    None
}

pub fn fail() -> ! {
    std::process::abort()
}
