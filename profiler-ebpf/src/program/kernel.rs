//! Reads the kernel's own structures. A field that this kernel lacks reads as zero.

use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_probe_read_kernel};
use core::{ffi::c_void, ptr::read_volatile};
use renderprof_ebpf::{KernelField, ThreadCounters};

/// The loader fills it in.
#[unsafe(no_mangle)]
static KERNEL_OFFSETS: [u32; KernelField::PATHS.len()] = [0; _];

#[inline(always)]
pub fn offset(field: KernelField) -> u64 {
    // SAFETY: reads a static through a reference. A plain read would be folded to zero.
    unsafe { read_volatile(&KERNEL_OFFSETS[field as usize]) }.into()
}

#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_current_task() }
}

/// Leaves zeros if the memory can't be read.
#[inline(always)]
pub fn read_into<Words>(into: &mut Words, address: u64) {
    let (into, source) = ((&raw mut *into).cast(), address as *const c_void);
    // SAFETY: callers pass plain integers, which any bytes fit, and the helper checks the source.
    unsafe { bpf_probe_read_kernel(into, size_of::<Words>() as u32, source) };
}

#[inline(always)]
pub fn read<Integer: Default>(structure: u64, field: KernelField) -> Integer {
    let (mut value, offset) = (Integer::default(), offset(field));
    if offset != 0 {
        read_into(&mut value, structure + offset);
    }
    value
}

#[inline(always)]
pub fn counters(task: u64) -> ThreadCounters {
    ThreadCounters {
        cpu_ns: read(task, KernelField::CpuTime),
        waiting_ns: match offset(KernelField::WaitingTime) {
            0 => ThreadCounters::UNKNOWN,
            _ => read(task, KernelField::WaitingTime),
        },
        sleeps: read(task, KernelField::Sleeps),
    }
}
