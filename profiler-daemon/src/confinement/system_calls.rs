//! The system calls that the daemon, `record` and `doctor` may make. They can't start a program,
//! signal or trace another process, call `bpf` or open a perf event.

use crate::capture::cpu_event;
use libc::c_long;
use renderprof_helper::confinement::{AllowedCalls, calls_with};
use seccompiler::{BackendError, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

/// For threads, clients, engines and history, and for the C library's lookups of users and hosts.
const WITH_ANY_ARGUMENTS: &[c_long] = &[
    libc::SYS_accept4,
    libc::SYS_bind,
    libc::SYS_clock_nanosleep,
    libc::SYS_connect,
    libc::SYS_copy_file_range,
    libc::SYS_dup,
    libc::SYS_dup3,
    libc::SYS_epoll_create1,
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_eventfd2,
    libc::SYS_faccessat,
    libc::SYS_faccessat2,
    libc::SYS_fchmod,
    libc::SYS_fchown,
    libc::SYS_fdatasync,
    libc::SYS_flock,
    libc::SYS_fstatfs,
    libc::SYS_fsync,
    libc::SYS_ftruncate,
    libc::SYS_getcwd,
    libc::SYS_getegid,
    libc::SYS_geteuid,
    libc::SYS_getgid,
    libc::SYS_getpeername,
    libc::SYS_getsockname,
    libc::SYS_getsockopt,
    libc::SYS_getuid,
    libc::SYS_gettimeofday,
    libc::SYS_memfd_create,
    libc::SYS_mkdirat,
    libc::SYS_mprotect,
    libc::SYS_nanosleep,
    libc::SYS_pipe2,
    libc::SYS_pwrite64,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_rseq,
    libc::SYS_sched_getaffinity,
    libc::SYS_sched_yield,
    libc::SYS_sendfile,
    libc::SYS_sendmmsg,
    libc::SYS_sendto,
    libc::SYS_set_robust_list,
    libc::SYS_setsockopt,
    libc::SYS_shutdown,
    libc::SYS_socketpair,
    libc::SYS_splice,
    libc::SYS_statfs,
    libc::SYS_sysinfo,
    libc::SYS_timerfd_create,
    libc::SYS_timerfd_settime,
    libc::SYS_waitid,
    libc::SYS_writev,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_access,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

pub fn allowed() -> Result<AllowedCalls, BackendError> {
    let rule = |argument, comparison, value| {
        SeccompRule::new(vec![SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            comparison,
            value,
        )?])
    };
    let one_of = |argument, values: &[u64]| {
        values
            .iter()
            .map(|value| rule(argument, SeccompCmpOp::Eq, *value))
            .collect::<Result<_, _>>()
    };
    let families =
        [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|it| it as u64);
    let of_terminals = [libc::TCGETS, libc::TCGETS2, libc::TIOCGWINSZ];
    let of_events = [cpu_event::ENABLE, cpu_event::DISABLE, cpu_event::SET_PERIOD].map(u64::from);
    let ioctls = [&of_terminals[..], &of_events, &[libc::FIONBIO, libc::FIONREAD]].concat();
    // Not `F_SETOWN`, through which it could signal another process.
    let fcntls = [
        libc::F_DUPFD,
        libc::F_DUPFD_CLOEXEC,
        libc::F_GETFD,
        libc::F_SETFD,
        libc::F_GETFL,
        libc::F_SETFL,
        libc::F_GETLK,
        libc::F_SETLK,
        libc::F_SETLKW,
        libc::F_OFD_GETLK,
        libc::F_OFD_SETLK,
        libc::F_OFD_SETLKW,
    ];
    let thread = libc::CLONE_THREAD as u64;

    let mut calls = calls_with(WITH_ANY_ARGUMENTS);
    calls.extend([
        // A filter can't read the flags of `clone3`, so that fails, and the C library then uses this.
        (libc::SYS_clone, vec![rule(0, SeccompCmpOp::MaskedEq(thread), thread)?]),
        (libc::SYS_fcntl, one_of(1, &fcntls.map(|it| it as u64))?),
        (libc::SYS_ioctl, one_of(1, &ioctls)?),
        (libc::SYS_prctl, one_of(0, &[libc::PR_SET_NAME as u64])?),
        (libc::SYS_prlimit64, one_of(0, &[0])?),
        (libc::SYS_socket, one_of(0, &families)?),
        (libc::SYS_tgkill, one_of(0, &[std::process::id().into()])?),
    ]);
    Ok(calls)
}
