//! What systemd is told, if it started this process. A message that fails is of no consequence.

use sd_notify::{NotifyState, notify};

pub fn is_present() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

pub fn ready() {
    let _ = notify(false, &[NotifyState::Ready]);
}

/// It shows in `systemctl status`.
pub fn status(text: &str) {
    let _ = notify(false, &[NotifyState::Status(text.lines().next().unwrap_or_default())]);
}

pub fn alive() {
    let _ = notify(false, &[NotifyState::Watchdog]);
}

pub fn stopping() {
    let _ = notify(false, &[NotifyState::Stopping]);
}
