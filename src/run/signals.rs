//! The signals that ask a long command to save its work and stop.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

/// Starts to listen. The flag is set once the command should stop.
pub fn listen() -> Result<Arc<AtomicBool>> {
    let signalled = Arc::new(AtomicBool::new(false));
    // A second Ctrl-C does not wait for the work to be saved.
    signal_hook::flag::register_conditional_default(SIGINT, signalled.clone())?;
    for signal in [SIGUSR1, SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, signalled.clone())?;
    }
    // A limit on file size then gives an error, as a full disk does.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(signalled)
}
