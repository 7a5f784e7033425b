//! The streams and the clock of an operating system.

use std::io::{self, Read, Write};
use std::time::Instant;

/// Writes a line to the log, whose end parity-run shows after a crash. Unlike `eprintln!`, it works in WASM.
pub fn log(line: &str) {
    // Unlike `eprintln!`, this does not panic when nobody reads the log.
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn requests() -> impl Read {
    io::stdin()
}

/// Takes standard output for the answers alone: what the engine prints from now on goes to the log.
#[cfg(unix)]
pub fn answers() -> io::Result<impl Write> {
    use std::os::fd::AsFd;

    let answers = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors stay open, and dup2 touches no memory.
    if unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(std::fs::File::from(answers))
}

#[cfg(not(unix))]
pub fn answers() -> io::Result<impl Write> {
    Ok(io::stdout())
}

pub fn now() -> Option<Instant> {
    Some(Instant::now())
}

pub fn fail() -> ! {
    std::process::exit(1)
}
