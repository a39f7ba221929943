//! The core's errors as the exceptions of `ixy._errors`.

use std::sync::OnceLock;
use std::thread::{self, ThreadId};

use ixy::ErrorKind;
use pyo3::exceptions::PySystemExit;
use pyo3::panic::PanicException;
use pyo3::{PyErr, Python, import_exception};

macro_rules! classes {
    ($($class:ident)*) => {
        $(import_exception!(ixy, $class);)*

        /// A class is imported when it is first raised, which would abort as the interpreter exits.
        pub(crate) fn import_classes(py: Python<'_>) {
            $(py.get_type::<$class>();)*
            py.get_type::<PanicException>();
        }
    };
}

classes! {
    Error InvalidArgumentError NotFoundError PermissionDeniedError InUseError UnsupportedError
    IoError BadCaptureError NoBuffersError NoRoomError ClosedError ForkedError TimeoutError
    DeviceError DeviceGoneError StaleError
}

/// The thread that closes the remaining ports as the interpreter exits.
pub(crate) static EXITING: OnceLock<ThreadId> = OnceLock::new();

/// The core's error as an exception. Making one runs no Python code.
#[cold]
pub(crate) fn exception(error: ixy::Error) -> PyErr {
    let others_exit = EXITING.get().is_some_and(|closer| *closer != thread::current().id());
    let new_err = match error.kind() {
        // A daemon thread should end quietly: printing a traceback that late can abort the process.
        ErrorKind::Closed if others_exit => return PySystemExit::new_err(()),
        ErrorKind::Closed => ClosedError::new_err,
        ErrorKind::InvalidArgument => InvalidArgumentError::new_err,
        ErrorKind::NotFound => NotFoundError::new_err,
        ErrorKind::PermissionDenied => PermissionDeniedError::new_err,
        ErrorKind::InUse => InUseError::new_err,
        ErrorKind::Unsupported => UnsupportedError::new_err,
        ErrorKind::Io => IoError::new_err,
        ErrorKind::BadCapture => BadCaptureError::new_err,
        ErrorKind::NoBuffers => NoBuffersError::new_err,
        ErrorKind::NoRoom => NoRoomError::new_err,
        ErrorKind::Forked => ForkedError::new_err,
        ErrorKind::Timeout => TimeoutError::new_err,
        ErrorKind::Device => DeviceError::new_err,
        ErrorKind::DeviceGone => DeviceGoneError::new_err,
        _ => Error::new_err,
    };
    new_err(error.to_string())
}
