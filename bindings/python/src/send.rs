//! Sending. The core's own waits for room would hold the GIL and ignore Ctrl-C, so these wait
//! between calls that do not block.

use std::borrow::BorrowMut;
use std::time::{Duration, Instant};
use std::{iter, mem};

use ixy::ErrorKind;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::batch::Batch;
use crate::error::{TimeoutError, exception};
use crate::frame::Frame;
use crate::loans::Lender;
use crate::queue::{Entered, Queue};
use crate::script::{self, Few};
use crate::wait::{Timeout, pause};

/// A `threading.Event` that ends a wait for room, as its timeout would.
pub(crate) type Stop<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// Sends a batch, which is empty afterwards even if this is interrupted.
#[inline]
pub(crate) fn batch(
    py: Python<'_>,
    queue: &Queue,
    batch: &Batch,
    timeout_for: impl FnOnce(&ixy::Batch) -> Duration,
    stop: Stop<'_, '_>,
) -> PyResult<usize> {
    let first = queue.call(py, |queue| {
        let mut lender = batch.enter()?;
        let batch = lender.settled();
        let sent = queue.try_send(batch).map_err(exception)?;
        Ok((sent, (!batch.is_empty()).then(|| timeout_for(batch))))
    });
    let outcome = match first {
        Ok((sent, None)) => return Ok(sent),
        Ok((sent, Some(timeout))) => rest(py, queue, batch, timeout, stop).map(|more| sent + more),
        Err(error) => Err(error),
    };
    let cleared = batch.clear();
    outcome.and_then(|sent| cleared.map(|()| sent))
}

#[cold]
fn rest(
    py: Python<'_>,
    queue: &Queue,
    batch: &Batch,
    timeout: Duration,
    stop: Stop<'_, '_>,
) -> PyResult<usize> {
    let (start, mut sent) = (Instant::now(), 0);
    let is_set = |stop: &Bound<'_, PyAny>| {
        script::call(&stop.getattr(intern!(py, "is_set"))?, PyTuple::empty(py))?.is_truthy()
    };
    while pause(py, start, timeout)? && !stop.map_or(Ok(false), is_set)? {
        let done = queue.call(py, |queue| {
            let mut lender = batch.enter()?;
            // A full ring is how a device that has gone looks, and this call checks on it.
            is_flushed(queue)?;
            sent += queue.try_send(lender.settled()).map_err(exception)?;
            Ok(lender.in_place().is_empty())
        })?;
        if done {
            return Ok(sent);
        }
    }
    Ok(sent + queue.call(py, |queue| queue.send(batch.enter()?.settled()).map_err(exception))?)
}

/// Copies one frame, or an iterable of them, into packets and sends those, a batch at a time.
pub(crate) fn frames(
    queue: &Queue,
    frames: &Bound<'_, PyAny>,
    timeout: Duration,
) -> PyResult<usize> {
    let py = frames.py();
    // A scapy packet is iterable too, so being a frame comes first.
    let mut frames: Box<dyn Iterator<Item = PyResult<Frame>>> = match Frame::of(frames)? {
        Some(frame) => Box::new(iter::once(Ok(frame))),
        None => match script::items(frames) {
            Ok(items) if !frames.is_instance_of::<PyString>() => {
                Box::new(items.map(|item| item?.extract()))
            }
            _ => {
                let kind = frames.get_type().name()?;
                let message = format!("send takes a batch, a frame or frames, not {kind}");
                return Err(PyTypeError::new_err(message));
            }
        },
    };
    let (start, packets, mut sent) = (Instant::now(), Batch::new(), 0);
    loop {
        let some = frames.by_ref().take(ixy::Batch::CAPACITY).collect::<PyResult<Vec<_>>>()?;
        queue.call(py, |queue| {
            let mut lender = packets.enter()?;
            let add = |frame: &Frame| queue.fill(lender.in_place(), 1, frame);
            some.iter().try_for_each(add).map_err(exception)
        })?;
        sent += batch(py, queue, &packets, |_| timeout.saturating_sub(start.elapsed()), None)?;
        if some.len() < ixy::Batch::CAPACITY {
            return Ok(sent);
        }
        py.check_signals()?;
    }
}

pub(crate) fn flush(py: Python<'_>, queue: &Queue, timeout: Duration) -> PyResult<()> {
    let start = Instant::now();
    while !queue.call(py, is_flushed)? {
        if !pause(py, start, timeout)? {
            let name = queue.call(py, |queue| Ok(queue.port().name().to_owned()))?;
            let message = format!("{name}: some packets have not left after {timeout:?}");
            return Err(TimeoutError::new_err(message));
        }
    }
    Ok(())
}

fn is_flushed(queue: &mut ixy::Queue) -> PyResult<bool> {
    match queue.flush(Duration::ZERO) {
        Err(error) if error.kind() == ErrorKind::Timeout => Ok(false),
        outcome => outcome.map(|()| true).map_err(exception),
    }
}

/// Sends each packet on the queue whose index in `queues` is its verdict, or drops it for `DROP`.
/// Each queue waits up to `timeout` for room. Says how many packets were sent.
#[pyfunction]
#[pyo3(
    signature = (batch, verdicts, queues, timeout = Timeout::ZERO),
    text_signature = "(batch, verdicts, queues, timeout=0)"
)]
pub(crate) fn send_by_verdict(
    py: Python<'_>,
    batch: &Batch,
    verdicts: &Bound<'_, PyAny>,
    queues: Few<Py<Queue>>,
    timeout: Timeout,
) -> PyResult<usize> {
    let verdicts = script::items(verdicts)?.take(ixy::Batch::CAPACITY + 1);
    let verdicts = verdicts.map(|verdict| verdict?.extract()).collect::<PyResult<Vec<u16>>>()?;
    by_verdict(py, batch, &verdicts, &queues.0, timeout.0, None)
}

pub(crate) fn by_verdict(
    py: Python<'_>,
    batch: &Batch,
    verdicts: &[u16],
    queues: &[Py<Queue>],
    timeout: Duration,
    stop: Stop<'_, '_>,
) -> PyResult<usize> {
    let mut backlog = Backlog::default();
    let sent = Queue::call_all(py, queues, |queues| {
        backlog.offer(&mut *batch.enter_own()?, verdicts, queues, !timeout.is_zero())
    });
    let later = backlog.finish(py, queues, |_| timeout, stop)?;
    Ok(sent? + later)
}

/// Packets that wait for room, with the index of their queue.
#[derive(Default)]
pub(crate) struct Backlog(Vec<(usize, Batch)>);

impl Backlog {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Empties a batch by its verdicts, without blocking and without need of the GIL. What finds no
    /// room is kept here if it `waits`, and is otherwise dropped.
    #[inline]
    pub(crate) fn offer(
        &mut self,
        lender: &mut Lender,
        mut verdicts: &[u16],
        queues: &mut [Entered<'_>],
        waits: bool,
    ) -> PyResult<usize> {
        let put = |queue: &mut Entered<'_>, batch: &mut ixy::Batch| {
            let queue: &mut ixy::Queue = queue.borrow_mut();
            let sent = if waits { queue.try_send(batch) } else { queue.send(batch) };
            sent.inspect_err(|_| batch.clear()).map_err(exception)
        };
        let (batch, first) = (lender.settled(), verdicts.first().copied().unwrap_or(ixy::DROP));
        let mut total = Ok(0);
        // Most batches go one way, and need no dealing. The fold vectorises; `all` would not.
        if let Some(queue) = queues.get_mut(usize::from(first))
            && verdicts.len() == batch.len()
            && verdicts.iter().fold(0, |odd, verdict| odd | (verdict ^ first)) == 0
        {
            total = put(queue, batch);
            if batch.is_empty() {
                return total;
            }
            verdicts = &verdicts[..batch.len()];
        }
        let shares = lender.deal(verdicts, queues.len()).map_err(exception)?;
        for (index, share) in shares.iter_mut().enumerate().filter(|(_, share)| !share.is_empty()) {
            // A queue that fails does not keep the others from sending.
            let sent = put(&mut queues[index], share);
            total = total.and_then(|total| Ok(total + sent?));
            if !share.is_empty() {
                self.keep(index, share);
            }
        }
        total
    }

    #[cold]
    fn keep(&mut self, index: usize, share: &mut ixy::Batch) {
        let mut rest = Lender::default();
        mem::swap(rest.settled(), share);
        self.0.push((index, rest.into()));
    }

    /// Sends it all, and lets each queue wait a while for room.
    pub(crate) fn finish(
        self,
        py: Python<'_>,
        queues: &[Py<Queue>],
        timeout_for: impl Fn(&ixy::Batch) -> Duration,
        stop: Stop<'_, '_>,
    ) -> PyResult<usize> {
        let mut total = Ok(0);
        for (index, share) in &self.0 {
            let timeout = timeout_for(share.enter()?.peek());
            match rest(py, queues[*index].get(), share, timeout, stop) {
                // Unlike a queue that fails, Ctrl-C keeps the others from sending.
                Err(error) if !error.is_instance_of::<crate::error::Error>(py) => {
                    return Err(error);
                }
                sent => total = total.and_then(|total: usize| Ok(total + sent?)),
            }
        }
        total
    }
}
