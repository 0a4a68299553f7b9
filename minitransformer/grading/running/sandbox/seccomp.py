"""The system calls that a student's code may make on Linux.

Landlock, or a root folder of its own, decides which files a process can open. This
filter forbids the rest. It lists what is allowed, so a call that a later kernel adds is
forbidden too.
"""

import ctypes
import errno
import fcntl
import functools
import mmap
import multiprocessing.synchronize
import os
import socket
import termios
import types
from typing import Any

_ALLOWED = """
    brk mmap munmap mremap mprotect madvise msync membarrier

    read write readv writev pread64 pwrite64 preadv pwritev sendfile lseek close
    dup dup2 dup3 pipe pipe2 fsync fdatasync ftruncate flock fadvise64
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat
    readlink readlinkat getdents getdents64 getcwd chdir fchdir umask
    creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2

    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait
    epoll_pwait eventfd2 sendto recvfrom getsockname getsockopt shutdown

    fork vfork execve wait4 waitid exit exit_group arch_prctl futex rseq
    set_tid_address set_robust_list sched_yield sched_getaffinity getcpu

    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigpending
    rt_sigtimedwait sigaltstack restart_syscall pause alarm getitimer setitimer

    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times
    getpid getppid gettid getpgrp getuid geteuid getgid getegid getgroups getrlimit
    getrusage getrandom uname sysinfo
"""
# Landlock does not confine these, so they do nothing, but report success. Copying a
# file within the scratch folder ends with them.
_IGNORED = "chmod fchmod fchmodat utime utimes utimensat"
# Any other call fails as if the kernel lacked it, and the C library then tries an older
# one. These get a clearer error. A process that cannot leave its group (setsid) is
# killed with that group.
_REFUSED = """
    socket connect bind setsid setpgid ptrace truncate link linkat symlink symlinkat
    chown fchown lchown fchownat
"""
_FCNTL = (
    *(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD),
    *(fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW),
)  # but not F_SETOWN, which has the kernel send a signal
_IOCTL = (
    *(termios.TCGETS, termios.TIOCGWINSZ, termios.FIONREAD, termios.FIONBIO),
    *(termios.FIOCLEX, termios.FIONCLEX),
)
_NEW_NAMESPACE_OR_PARENT = 0x7E028000  # the flags CLONE_NEW... and CLONE_PARENT
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36

_libc = ctypes.CDLL(None)


@functools.cache
def common_filter() -> Any:
    """Return the rules that are the same for every process."""
    import pyseccomp as seccomp  # this fails if the system has no libseccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    for names, action in (
        (_ALLOWED, seccomp.ALLOW),
        (_IGNORED, seccomp.ERRNO(0)),
        (_REFUSED, seccomp.ERRNO(errno.EPERM)),
    ):
        for name in names.split():
            rules.add_rule(action, name)

    def allow(name: str, argument: int, *values: int, mask: int = 0xFFFFFFFF) -> None:
        for value in values:
            test = seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)
            rules.add_rule(seccomp.ALLOW, name, test)

    for name, flags in (("open", 1), ("openat", 2)):
        # Before Linux 6.2, Landlock lets a file that is opened for reading be emptied.
        allow(name, flags, 0, mask=os.O_TRUNC)
        allow(name, flags, os.O_WRONLY, os.O_RDWR, mask=os.O_ACCMODE)
    allow("fcntl", 1, *_FCNTL)
    allow("ioctl", 1, *_IOCTL)
    allow("clone", 0, 0, mask=_NEW_NAMESPACE_OR_PARENT)
    allow("prctl", 0, _PR_SET_NAME)
    allow("prlimit64", 0, 0)  # 0 is the process itself
    # asyncio needs a pair of sockets. A pair for datagrams could send to any address.
    allow("socketpair", 1, socket.SOCK_STREAM, mask=0xF)
    return rules


def restrict(signals_are_confined: bool) -> None:
    """Load the filter into this process, which must lead a group of its own."""
    import pyseccomp as seccomp

    rules, pid = common_filter(), os.getpid()
    for name in ("kill", "tgkill"):
        if signals_are_confined:  # Landlock then lets it signal only its own children
            rules.add_rule(seccomp.ALLOW, name)
        else:
            rules.add_rule(seccomp.ALLOW, name, seccomp.Arg(0, seccomp.EQ, pid))
            refuse = seccomp.ERRNO(errno.EPERM)
            rules.add_rule(refuse, name, seccomp.Arg(0, seccomp.NE, pid))
    # An orphan becomes this process's child, so its time and memory are still counted.
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _keep_locks_private()
    rules.load()


def _keep_locks_private() -> None:
    """Make `multiprocessing` keep its locks in memory, not in the shared /dev/shm."""
    module: Any = multiprocessing.synchronize
    rebuild, pages = module._multiprocessing.SemLock._rebuild, []

    def semaphore(kind: int, value: int, most: int, *_: object) -> Any:
        pages.append(ctypes.c_char.from_buffer(mmap.mmap(-1, mmap.PAGESIZE)))
        _libc.sem_init(ctypes.byref(pages[-1]), 1, value)
        return rebuild(ctypes.addressof(pages[-1]), kind, most, None)

    module._multiprocessing = types.SimpleNamespace(SemLock=semaphore)
