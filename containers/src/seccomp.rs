//! The system calls that a sandbox may make, on every back end. Any other returns an error.
//!
//! Left out on purpose: `mount` and related calls, `setns`, `bpf`, `perf_event_open`,
//! `userfaultfd`, key rings, kernel modules, setting clocks, and `io_uring`, which can create
//! sockets that seccomp does not see. Without `clone3`, C libraries fall back to `clone`.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde_json::json;
use syscalls::Sysno;

const ENOSYS: u32 = 38;

/// Calls that are allowed with any arguments. Names that an architecture lacks are passed over.
const ALLOWED: &[&str] = &[
    // Files. The mounts decide which.
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat
     faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync
     fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatat fstatfs fsync ftruncate futimesat
     getcwd getdents getdents64 getxattr ioctl lchown lgetxattr link linkat listxattr llistxattr
     lremovexattr lseek lsetxattr lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe
     pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv
     removexattr rename renameat renameat2 rmdir sendfile setxattr splice stat statfs statx symlink
     symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes
     write writev",
    // Waiting for events.
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex
     futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy
     io_getevents io_setup io_submit pause poll ppoll pselect6 restart_syscall select",
    // Memory.
    "brk get_mempolicy madvise map_shadow_stack membarrier memfd_create mincore mlock mlock2 mlockall
     mmap mprotect mremap mseal msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect",
    // Processes, signals and debugging. The PID namespace confines them.
    "arch_prctl clone execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp
     getpid getppid getpriority getrandom getrlimit getrusage getsid gettid ioprio_get ioprio_set kill
     pidfd_open pidfd_send_signal prctl prlimit64 process_vm_readv ptrace rseq rt_sigaction
     rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait
     rt_tgsigqueueinfo sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr
     sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr
     sched_setparam sched_setscheduler sched_yield set_robust_list set_tid_address setpgid setpriority
     setrlimit setsid sigaltstack signalfd signalfd4 sysinfo tgkill times tkill uname vfork wait4 waitid",
    // Identity. With no capabilities, these can only give up rights.
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid
     setgroups setregid setresgid setresuid setreuid setuid",
    // Reading clocks, and timers.
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer time
     timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create
     timerfd_gettime timerfd_settime",
    // Using a socket. `SOCKETS` says which kinds can be made.
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg
     sendmmsg sendmsg sendto setsockopt shutdown",
    // System V and POSIX messages. The IPC namespace confines them.
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd
     semctl semget semop semtimedop shmat shmctl shmdt shmget",
    // A program's own sandbox. Chromium puts each renderer in new namespaces and an empty root.
    "chroot landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp unshare",
];

/// The sockets that can be made: a call, and the values that its arguments must have.
///
/// A network namespace does not confine every family. `AF_VSOCK`, for one, reaches the hypervisor.
const SOCKETS: &[(&str, &[(u8, u64)])] = &[
    ("socket", &[(0, 1)]),          // AF_UNIX
    ("socketpair", &[(0, 1)]),      // AF_UNIX
    ("socket", &[(0, 2)]),          // AF_INET
    ("socket", &[(0, 10)]),         // AF_INET6
    ("socket", &[(0, 16), (2, 0)]), // AF_NETLINK, NETLINK_ROUTE: listing interfaces
];

/// What a pod's guest needs to make its sandbox. It then applies the profile without them.
const POD_SETUP: &[&str] = &["mount", "sethostname"];

/// AF_NETLINK, NETLINK_SOCK_DIAG. The guest opens one, and then applies the profile without it.
const GUEST_SOCKET: (&str, &[(u8, u64)]) = ("socket", &[(0, 16), (2, 4)]);

/// The profile under which the guest starts, in the form that Docker takes.
pub fn for_docker() -> String {
    as_json(&[])
}

/// The same for a pod, as a kubelet reads it.
pub(crate) fn for_pod() -> String {
    as_json(POD_SETUP)
}

fn as_json(more: &[&'static str]) -> String {
    let sockets = SOCKETS.iter().chain([&GUEST_SOCKET]).map(|(name, arguments)| {
        let equal = |(index, value): &(u8, u64)| json!({ "index": index, "value": value, "op": "SCMP_CMP_EQ" });
        let arguments: Vec<_> = arguments.iter().map(equal).collect();
        json!({ "names": [name], "action": "SCMP_ACT_ALLOW", "args": arguments })
    });
    let mut rules = vec![
        json!({ "names": allowed().chain(more.iter().copied()).collect::<Vec<_>>(), "action": "SCMP_ACT_ALLOW" }),
        // Older engines ignore `defaultErrnoRet`, and C libraries fall back only on ENOSYS.
        json!({ "names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS }),
    ];
    rules.extend(sockets);
    json!({ "defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": ENOSYS, "syscalls": rules })
        .to_string()
}

/// Applies the profile to this thread and all its descendants.
pub(crate) fn apply() -> Result<(), seccompiler::Error> {
    let mut rules: BTreeMap<_, _> =
        allowed().filter_map(number).map(|call| (call, Vec::new())).collect();
    for (name, arguments) in SOCKETS {
        let equal = |&(index, value): &(u8, u64)| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)
        };
        let rule = SeccompRule::new(arguments.iter().map(equal).collect::<Result<_, _>>()?)?;
        if let Some(call) = number(name) {
            rules.entry(call).or_default().push(rule);
        }
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Errno(ENOSYS),
        SeccompAction::Allow,
        architecture,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

fn allowed() -> impl Iterator<Item = &'static str> {
    ALLOWED.iter().flat_map(|group| group.split_whitespace())
}

fn number(name: &str) -> Option<i64> {
    name.parse::<Sysno>().ok().map(|call| call.id().into())
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_misspelt() {
        // This is what some tables call `newfstatat` on Arm.
        assert_eq!(
            allowed().filter(|name| number(name).is_none()).collect::<Vec<_>>(),
            ["fstatat"]
        );
    }
}
