//! Gives up this thread's capabilities, for a moment or for good.

use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, remove_capability_from_bounding_set,
    set_capabilities,
};
use std::io;

/// Tries what will be possible once they are dropped.
pub fn without_capabilities<Outcome>(attempt: impl FnOnce() -> Outcome) -> Outcome {
    let Ok(held) = capabilities(None) else { return attempt() };
    // Lowering the effective set, and raising it within the permitted one, are always allowed.
    let _ = set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held });
    let outcome = attempt();
    let _ = set_capabilities(None, held);
    outcome
}

/// The ambient set goes with the others.
pub fn drop_all() -> io::Result<()> {
    for number in 0..u64::BITS {
        // That takes CAP_SETPCAP, and matters little: the seccomp filter allows no exec.
        let _ = remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << number));
    }
    let none = CapabilitySet::empty();
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}
