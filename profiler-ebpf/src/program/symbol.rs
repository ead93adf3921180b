//! Asks the kernel for the name of one of its functions. Reading all of `/proc/kallsyms` would
//! take 80 ms and 5 MB, and be out of date once a module is loaded.

use aya_ebpf::{
    helpers::generated::bpf_snprintf,
    macros::{map, raw_tracepoint},
    maps::Array,
    programs::RawTracePointContext,
};
use renderprof_ebpf::KERNEL_SYMBOL_BYTES;

#[map]
static SYMBOL: Array<[u8; KERNEL_SYMBOL_BYTES]> = Array::with_max_entries(1, 0);
/// It prints the function's name, the offset in it, and its size.
static FORMAT: [u8; 4] = *b"%pS\0";

/// It is attached to nothing: the helper runs it, with an address. aya drops a return value, so a
/// failure leaves `SYMBOL` empty.
#[raw_tracepoint]
fn symbol(context: RawTracePointContext) {
    let Some(text) = SYMBOL.get_ptr_mut(0).map(<*mut _>::cast::<u8>) else { return };
    let (mut address, room) = (context.arg::<u64>(0), KERNEL_SYMBOL_BYTES as u32);
    // SAFETY: each buffer has the size passed with it, and the format ends in a zero.
    unsafe {
        text.write(0);
        bpf_snprintf(text.cast(), room, FORMAT.as_ptr().cast(), &raw mut address, 8);
    }
}
