//! Tells a forked child from its parent, so that it never uses the parent's devices or locks.
//!
//! In a child, inherited handles fail, inherited pools are replaced by blank pages, and nothing
//! that the child drops reaches the parent's devices or keeps them open. What it may go on using, a
//! shared table or the log, has a `ForkSafe` lock, for which `fork` waits.
#![allow(unsafe_code)]

mod fork_safe;
mod parent_only;

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

pub use fork_safe::{ForkSafe, ForkSafeGuard, Level};
pub(crate) use parent_only::{ParentOnly, SharedParentOnly};

use crate::{Error, ErrorKind, Result};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which a handle was made. Unlike `getpid`, checking it costs no system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// The one that is running.
    pub fn current() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        // Not a `Once`, which a fork could catch half-way. Counting a fork twice does no harm.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler only adds to an atomic, which a forked child may do.
            unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
            WATCHING.store(true, Ordering::Release);
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// False in a forked child.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }

    /// Fails in a forked child.
    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(forked()) }
    }
}

#[cold]
fn forked() -> Error {
    Error::new(
        ErrorKind::Forked,
        "this handle was inherited through fork and belongs to the parent",
    )
    .fix("open ports in the child, after the fork")
}

/// A global that starts afresh in a forked child, where the parent's may be locked for ever.
pub(crate) struct PerProcess<T>(AtomicPtr<(Process, Mutex<T>)>);

impl<T: Default + Send + 'static> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'static, T> {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            // SAFETY: the pointer is null or a leaked box.
            match unsafe { seen.as_ref() } {
                Some((process, value)) if process.is_current() => return lock(value),
                _ => {}
            }
            let fresh = Box::into_raw(Box::new((Process::current(), Mutex::default())));
            if self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: another thread was first, so nobody has seen this box.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

/// Locks `mutex` even after a panic, so that a port can still be closed.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread that `action` spawns inherits the mask, so it never takes one of the program's signals.
pub(crate) fn without_signals<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid `sigset_t`, and every pointer is to a local.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let result = action();
    // SAFETY: `before` is the mask that the kernel gave.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}
