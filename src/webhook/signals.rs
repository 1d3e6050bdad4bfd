//! The two ways of being asked to stop: gracefully, as by a kubelet, and at once, as by Ctrl-C.

#[cfg(unix)]
pub(super) use tokio::signal::unix::{Signal as Interrupt, Signal as Terminate};
#[cfg(windows)]
pub(super) use tokio::signal::windows::{CtrlC as Interrupt, CtrlShutdown as Terminate};

#[cfg(unix)]
pub(super) fn listen() -> std::io::Result<(Terminate, Interrupt)> {
    use tokio::signal::unix::{SignalKind, signal};
    Ok((signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
}

#[cfg(windows)]
pub(super) fn listen() -> std::io::Result<(Terminate, Interrupt)> {
    use tokio::signal::windows::{ctrl_c, ctrl_shutdown};
    Ok((ctrl_shutdown()?, ctrl_c()?))
}
