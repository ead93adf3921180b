//! Notes which of Chrome's tasks the thread runs.

use crate::{
    Scratch, arch,
    walk::{opaque, read_user},
};
use renderprof_ebpf::{RawTask, TASK_HEAD_BYTES, TaskLayout};

pub type Head = [u64; TASK_HEAD_BYTES / 8];

/// `last_task` is where the thread's last task lay.
#[inline(always)]
pub fn read(scratch: &mut Scratch, layout: &TaskLayout, last_task: &mut u64) {
    let (trailer, head) = (&mut scratch.trailer, &mut scratch.task_head);
    let place = arch::thread_local(trailer.thread_pointer, layout.thread_local);
    let task = &mut trailer.task;
    if layout.thread_local == 0 || !read_user(&mut task.address, place) {
        return;
    }
    (task.address, task.phase) = match task.address {
        0 => (*last_task, RawTask::FINISHED),
        address => (address, RawTask::RUNNING),
    };
    *last_task = task.address;
    if task.address != 0 {
        read_user(head, task.address);
        let word = |offset: u8| head.get(opaque(usize::from(offset) / 8)).copied().unwrap_or(0);
        task.source_file = word(layout.source_file);
        task.posted_at = word(layout.posted_at);
        task.interface = word(layout.interface);
        task.sequence = word(layout.sequence) as u32;
    }
}
