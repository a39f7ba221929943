//! Calls from Rust into Python code.
//!
//! Before 3.14, a daemon thread that asks for the GIL while the interpreter exits is ended by
//! `pthread_exit`, and unwinding into Rust's frames that way aborts the process. Any Python code
//! may ask for the GIL, so it is called from here, where such a thread parks instead, as in 3.14.
#![allow(unsafe_code)]

use std::{hint, iter, mem, ptr, thread};

use pyo3::exceptions::PyStopIteration;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyTuple};

use crate::error::InvalidArgumentError;

type Call = unsafe extern "C" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
type UnwindingCall =
    unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;

struct ParkOnUnwind;

impl Drop for ParkOnUnwind {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

/// `function(*arguments)`.
#[inline]
pub(crate) fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<
        'py,
        Target = PyTuple,
        Output = Bound<'py, PyTuple>,
        Error: Into<PyErr>,
    >,
) -> PyResult<Bound<'py, PyAny>> {
    apply(function, &arguments.into_pyobject(function.py()).map_err(Into::into)?)
}

#[inline(always)]
fn apply<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the two types differ only in that the second may unwind, which the function can.
    // `black_box` hides pyo3's declaration, which says that it cannot.
    let call =
        unsafe { mem::transmute::<Call, UnwindingCall>(hint::black_box(ffi::PyObject_Call)) };
    let guard = ParkOnUnwind;
    // SAFETY: both objects are alive, and the second is a tuple.
    let result = unsafe { call(function.as_ptr(), arguments.as_ptr(), ptr::null_mut()) };
    mem::forget(guard);
    // SAFETY: the result is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// Calls `function(first, *rest)` again and again, with one tuple for all the calls.
pub(crate) struct Caller<'a, 'py> {
    function: &'a Bound<'py, PyAny>,
    arguments: Bound<'py, PyTuple>,
}

impl<'a, 'py> Caller<'a, 'py> {
    pub(crate) fn new(
        function: &'a Bound<'py, PyAny>,
        rest: &Bound<'py, PyTuple>,
    ) -> PyResult<Self> {
        let py = function.py();
        let all: Vec<_> = iter::once(py.None().into_bound(py)).chain(rest).collect();
        Ok(Self { function, arguments: PyTuple::new(py, all)? })
    }

    #[inline(always)]
    pub(crate) fn call(&mut self, first: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = first.py();
        // SAFETY: the tuple is alive. If only we have it, it may change; it takes over `first`.
        unsafe {
            if ffi::Py_REFCNT(self.arguments.as_ptr()) != 1 {
                self.arguments = PyTuple::new(py, self.arguments.iter())?;
            }
            if ffi::PyTuple_SetItem(self.arguments.as_ptr(), 0, first.into_ptr()) != 0 {
                return Err(PyErr::fetch(py));
            }
        }
        apply(self.function, &self.arguments)
    }
}

/// A function that is imported when it is first called.
pub(crate) struct Import(&'static str, &'static str, PyOnceLock<Py<PyAny>>);

impl Import {
    pub(crate) const fn new(module: &'static str, name: &'static str) -> Self {
        Self(module, name, PyOnceLock::new())
    }

    pub(crate) fn call<'py>(
        &self,
        py: Python<'py>,
        arguments: impl IntoPyObject<
            'py,
            Target = PyTuple,
            Output = Bound<'py, PyTuple>,
            Error: Into<PyErr>,
        >,
    ) -> PyResult<Bound<'py, PyAny>> {
        call(self.2.import(py, self.0, self.1)?, arguments)
    }
}

/// `str(object)`.
pub(crate) fn text(object: &Bound<'_, PyAny>) -> PyResult<String> {
    match object.cast_exact::<PyString>() {
        Ok(text) => text.extract(),
        Err(_) => call(&object.py().get_type::<PyString>(), (object,))?.extract(),
    }
}

/// The items of an iterable, which may be a generator.
pub(crate) fn items<'py>(
    iterable: &Bound<'py, PyAny>,
) -> PyResult<impl Iterator<Item = PyResult<Bound<'py, PyAny>>> + use<'py>> {
    static ITER: Import = Import::new("builtins", "iter");
    let py = iterable.py();
    let next = ITER.call(py, (iterable,))?.getattr(pyo3::intern!(py, "__next__"))?;
    Ok(std::iter::from_fn(move || match call(&next, PyTuple::empty(py)) {
        Err(error) if error.is_instance_of::<PyStopIteration>(py) => None,
        item => Some(item),
    }))
}

/// A list argument. pyo3's `Vec` would reserve whatever length an object claims, and so abort.
pub(crate) struct Few<T>(pub(crate) Vec<T>);

const MOST: usize = 1024;

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for Few<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let extract = |item: PyResult<Bound<'py, PyAny>>| item?.extract().map_err(Into::into);
        let few: Vec<T> = match object.is_exact_instance_of::<pyo3::types::PyList>() {
            true => object.try_iter()?.take(MOST + 1).map(extract).collect::<PyResult<_>>()?,
            false => items(&object)?.take(MOST + 1).map(extract).collect::<PyResult<_>>()?,
        };
        if few.len() > MOST {
            return Err(InvalidArgumentError::new_err(format!(
                "a call takes {MOST} items at most"
            )));
        }
        Ok(Self(few))
    }
}
