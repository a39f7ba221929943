//! Puts short cuts into the slots of pyo3's classes.
//!
//! The stable ABI can read a slot but not write one. Their order has been the same since Python 3.0,
//! yet each word is put back unless reading the slot then shows it. The class is just slower then.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use pyo3::PyClass;
use pyo3::ffi::{self, PyObject};
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::True;
use pyo3::types::PyType;

use super::{Answer, Name};

/// `object.name`.
pub(crate) trait Attributes: PyClass<Frozen = True> + Sync {
    fn get<'py>(&self, py: Python<'py>, name: Name) -> Answer<'py>;
}

/// `object.name = value`.
pub(crate) trait Assignments: PyClass<Frozen = True> + Sync {
    fn set(&self, name: Name, value: &Bound<'_, PyAny>) -> Option<PyResult<()>>;
}

/// `object[key]`.
pub(crate) trait Items: PyClass<Frozen = True> + Sync {
    fn item<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>;
}

/// `len(object)`.
pub(crate) trait Length: PyClass<Frozen = True> + Sync {
    fn length(&self) -> PyResult<usize>;
}

/// A slot's number in the stable ABI, and which word it is of the table that has it.
struct Slot(c_int, usize);

const DEALLOC: Slot = Slot(ffi::Py_tp_dealloc, 3);
const GET_ATTRIBUTE: Slot = Slot(ffi::Py_tp_getattro, 15);
const SET_ATTRIBUTE: Slot = Slot(ffi::Py_tp_setattro, 16);
/// The word that points to the table of these two.
const AS_MAPPING: usize = 11;
const LENGTH: Slot = Slot(ffi::Py_mp_length, 0);
const ITEM: Slot = Slot(ffi::Py_mp_subscript, 1);
const FLAGS: usize = 18;

/// For `T`'s class or a subclass, which has no `__getattr__` of its own.
pub(crate) fn attributes<T: Attributes>(class: &Bound<'_, PyType>) {
    assert!(class.is_subclass_of::<T>().unwrap_or(false));
    // SAFETY: the function has its slot's type, and the class's objects are `T`.
    unsafe { replace(class, table(class), GET_ATTRIBUTE, get_attribute::<T> as _) };
}

pub(crate) fn assignments<T: Assignments>(class: &Bound<'_, PyType>) {
    assert!(class.is_subclass_of::<T>().unwrap_or(false));
    // SAFETY: as above.
    unsafe { replace(class, table(class), SET_ATTRIBUTE, set_attribute::<T> as _) };
}

pub(crate) fn items<T: Items>(py: Python<'_>) {
    // SAFETY: as above.
    unsafe { replace_in_mapping(&py.get_type::<T>(), ITEM, item::<T> as _) };
}

pub(crate) fn length<T: Length>(py: Python<'_>) {
    // SAFETY: as above.
    unsafe { replace_in_mapping(&py.get_type::<T>(), LENGTH, length_of::<T> as _) };
}

/// Makes a class immutable, as the stable ABI does only from 3.14 on. A script that replaced its
/// `__new__` would get objects full of zeros, and the short cuts would not see other changes.
pub(crate) fn seal(class: &Bound<'_, PyType>) {
    // SAFETY: a type object is longer than that, and no other thread uses this one yet.
    unsafe {
        let flags: *mut c_ulong = table(class).add(FLAGS).cast();
        if flags.read() == ffi::PyType_GetFlags(class.as_type_ptr()) {
            *flags |= ffi::Py_TPFLAGS_IMMUTABLETYPE;
        }
    }
}

/// # Safety
/// `free` can free any object of `class`.
pub(super) unsafe fn destructor(class: &Bound<'_, PyType>, free: ffi::destructor) {
    // SAFETY: the caller's promise.
    unsafe { replace(class, table(class), DEALLOC, free as _) };
}

/// The words of a type object, after its head.
fn table(class: &Bound<'_, PyType>) -> *mut *mut c_void {
    class.as_ptr().cast::<ffi::PyVarObject>().wrapping_add(1).cast()
}

/// # Safety
/// As for [`replace`].
unsafe fn replace_in_mapping(class: &Bound<'_, PyType>, slot: Slot, function: *mut c_void) {
    // SAFETY: a type object is longer than that.
    let mapping: *mut *mut c_void = unsafe { table(class).add(AS_MAPPING).read() }.cast();
    // A class that is made at run time has this table within itself, after some fifty words.
    if (table(class)..table(class).wrapping_add(100)).contains(&mapping) {
        // SAFETY: the caller's promise.
        unsafe { replace(class, mapping, slot, function) };
    }
}

/// # Safety
/// `table` lies in `class`, which no other thread uses yet. `function` is fit for `slot`.
unsafe fn replace(
    class: &Bound<'_, PyType>,
    table: *mut *mut c_void,
    Slot(number, index): Slot,
    function: *mut c_void,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let (word, class) = (table.add(index), class.as_type_ptr());
        let old = word.replace(function);
        if ffi::PyType_GetSlot(class, number) != function {
            word.write(old);
        }
        ffi::PyType_Modified(class);
    }
}

/// Runs `body` on the `T` in `object`, and gives its result as a slot does. `None` if it has none.
///
/// # Safety
/// The thread is attached, and `object` is a `T`.
#[inline(always)]
unsafe fn run<'py, T: PyClass<Frozen = True> + Sync, R>(
    object: *mut PyObject,
    failed: R,
    body: impl FnOnce(Python<'py>, &T) -> Option<PyResult<R>>,
) -> Option<R> {
    // SAFETY: the caller's promise.
    let (py, object) = unsafe {
        let py = Python::assume_attached();
        (py, lent(py, object).cast_unchecked::<T>())
    };
    let body = || match body(py, object.get())? {
        Ok(result) => Some(Some(result)),
        Err(error) => Some(raise(py, error)),
    };
    let panicked =
        |_| Some(raise(py, PanicException::new_err("a bug in ixy: see its panic above")));
    Some(catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked)?.unwrap_or(failed))
}

#[cold]
fn raise<R>(_: Python<'_>, error: PyErr) -> Option<R> {
    // SAFETY: the thread is attached. Once pyo3 knows that, it releases the error's parts at once.
    unsafe { Python::attach_unchecked(|py| error.restore(py)) };
    None
}

/// # Safety
/// `object` is an argument of the slot that is running, and not null.
#[inline(always)]
unsafe fn lent<'a>(py: Python<'a>, object: *mut PyObject) -> Borrowed<'a, 'a, PyAny> {
    // SAFETY: the caller's promise.
    unsafe { Borrowed::from_ptr_or_opt(py, object).unwrap_unchecked() }
}

unsafe extern "C" fn get_attribute<T: Attributes>(
    object: *mut PyObject,
    name: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls a slot on an attached thread, with an object of the slot's class.
    unsafe {
        run(object, ptr::null_mut(), |py, it: &T| {
            Some(it.get(py, Name(name.addr()))?.map(Bound::into_ptr))
        })
        .unwrap_or_else(|| ffi::PyObject_GenericGetAttr(object, name))
    }
}

unsafe extern "C" fn set_attribute<T: Assignments>(
    object: *mut PyObject,
    name: *mut PyObject,
    value: *mut PyObject,
) -> c_int {
    // SAFETY: as above. The value is null for `del`.
    unsafe {
        run(object, -1, |py, it: &T| {
            let value = Borrowed::from_ptr_or_opt(py, value)?;
            Some(it.set(Name(name.addr()), &value)?.map(|()| 0))
        })
        .unwrap_or_else(|| ffi::PyObject_GenericSetAttr(object, name, value))
    }
}

unsafe extern "C" fn item<T: Items>(object: *mut PyObject, key: *mut PyObject) -> *mut PyObject {
    // SAFETY: as above.
    unsafe {
        let body = |py, it: &T| Some(it.item(&lent(py, key)).map(Bound::into_ptr));
        run(object, ptr::null_mut(), body).unwrap_or_default()
    }
}

unsafe extern "C" fn length_of<T: Length>(object: *mut PyObject) -> isize {
    let body = |_, it: &T| Some(it.length().map(usize::cast_signed));
    // SAFETY: as above.
    unsafe { run(object, -1, body) }.unwrap_or_default()
}
