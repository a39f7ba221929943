//! The run loop: a function of one packet, applied to all that arrive, and a timer.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::net::Builder;
use crate::{Batch, DROP, Error, ErrorKind, Packet, Queue, Result, wait};

/// How long an idle loop may take to see that it should stop.
const STOP_LATENCY: Duration = Duration::from_millis(50);

/// What [`run`] runs.
pub trait NetworkFunction {
    /// How often [`timer`](Self::timer) is called.
    const PERIOD: Duration = Duration::from_secs(1);

    /// Decides where a packet goes: to the queue of this index, or nowhere. `from` is the index of
    /// the queue that received it.
    fn packet(
        &mut self,
        packet: &mut Packet<'_>,
        from: usize,
        outbox: &mut Outbox<'_>,
    ) -> Option<usize>;

    /// Called before the first packet and then once a period, with the time since the start.
    fn timer(&mut self, now: Duration, outbox: &mut Outbox<'_>) {
        let _ = (now, outbox);
    }
}

/// Receives from all `queues`, and sends each packet where `function` says. It sleeps while there
/// are no packets, and returns when all sources have ended or `stop` is set.
///
/// ```
/// use ixy::{NetworkFunction, Outbox, Packet, Port, net::ipv4};
///
/// struct Hop;
///
/// impl NetworkFunction for Hop {
///     fn packet(&mut self, packet: &mut Packet, from: usize, _: &mut Outbox) -> Option<usize> {
///         let mut headers = packet.headers();
///         let ttl = headers.get(ipv4::TTL).filter(|&ttl| ttl > 1)?;
///         headers.set(ipv4::TTL, ttl - 1).ok()?;
///         Some(1 - from)
///     }
/// }
///
/// let (a, b) = (Port::open("sim:gen=64,count=1000")?, Port::open("sim:")?);
/// ixy::run(&mut [a.as_queue()?, b.as_queue()?], &mut Hop, &false.into())?;
/// assert_eq!(b.stats()?.tx_packets, 1000);
/// # Ok::<(), ixy::Error>(())
/// ```
pub fn run<F: NetworkFunction>(
    queues: &mut [Queue],
    function: &mut F,
    stop: &AtomicBool,
) -> Result<()> {
    // A batch for each queue, since one that changed its port would cost two atomic operations.
    let mut batches: Vec<_> = queues.iter().map(|_| Batch::new()).collect();
    let mut outbox = Outbox::new(queues, stop);
    let (start, mut due) = (Instant::now(), Duration::ZERO);
    while !stop.load(Relaxed) {
        let now = start.elapsed();
        if now >= due {
            // A period after this call, so that a stall is not followed by a burst of them.
            due = now.saturating_add(F::PERIOD);
            outbox.timeout = Duration::ZERO;
            function.timer(now, &mut outbox);
            outbox.flush()?;
        }
        let mut received = 0;
        for (from, batch) in batches.iter_mut().enumerate() {
            received += turn(function, from, batch, &mut outbox)?;
        }
        if received == 0 {
            if outbox.queues.iter_mut().try_fold(true, |all, queue| Ok(all && queue.ended()?))? {
                break;
            }
            wait(outbox.queues, (due - now).min(STOP_LATENCY))?;
        }
    }
    Ok(())
}

#[inline]
fn turn(
    function: &mut impl NetworkFunction,
    from: usize,
    batch: &mut Batch,
    outbox: &mut Outbox<'_>,
) -> Result<usize> {
    let (count, queues) = (outbox.queues[from].recv(batch)?, outbox.queues.len());
    if count == 0 {
        return Ok(0);
    }
    outbox.timeout = batch.forward_timeout();
    let mut verdicts = [DROP; Batch::CAPACITY];
    for mut packet in &mut *batch {
        match function.packet(&mut packet, from, outbox) {
            Some(to) if to >= queues => return Err(no_such_queue(to, queues)),
            Some(to) => verdicts[packet.index() % Batch::CAPACITY] = to as u16,
            None => {}
        }
    }
    outbox.flush()?;
    outbox.dispatch(batch, &verdicts[..count])?;
    Ok(count)
}

#[cold]
fn no_such_queue(index: usize, queues: usize) -> Error {
    Error::invalid(format!("there is no queue {index} among the {queues} of this run"))
}

/// Takes the packets that a [`NetworkFunction`] makes. They leave before the batch at hand.
///
/// While the pool is empty they are lost, with a warning. Any other failure ends the run.
#[derive(Debug)]
pub struct Outbox<'a> {
    queues: &'a mut [Queue],
    /// What is to leave by each queue.
    shares: Vec<Batch>,
    stop: &'a AtomicBool,
    timeout: Duration,
    lost: u64,
    error: Option<Error>,
}

impl<'a> Outbox<'a> {
    fn new(queues: &'a mut [Queue], stop: &'a AtomicBool) -> Self {
        let shares = queues.iter().map(|_| Batch::new()).collect();
        Self { queues, shares, stop, timeout: Duration::ZERO, lost: 0, error: None }
    }

    /// Sends a copy of `frame` on the queue of index `to`.
    pub fn send(&mut self, to: usize, frame: &[u8]) {
        self.add(to, |queue, share| queue.fill(share, 1, frame));
    }

    /// Builds a packet, and sends it on the queue of index `to`.
    pub fn build(&mut self, to: usize, builder: &Builder, payload: &[u8]) {
        self.add(to, |queue, share| {
            queue.alloc(share, 1, 0)?;
            builder.write(payload, &mut share.packet(share.len() - 1)?)
        });
    }

    fn add(&mut self, to: usize, append: impl FnOnce(&mut Queue, &mut Batch) -> Result<()>) {
        let added = match self.shares.get(to).map(Batch::len) {
            None => Err(no_such_queue(to, self.queues.len())),
            Some(Batch::CAPACITY) => self.flush(),
            Some(_) => Ok(()),
        };
        match added.and_then(|()| append(&mut self.queues[to], &mut self.shares[to])) {
            Err(error) if error.kind() == ErrorKind::NoBuffers => self.lost += 1,
            Err(error) => drop(self.error.get_or_insert(error)),
            Ok(()) => {}
        }
    }

    /// Sends each packet of `batch` where its verdict says. The next receive frees the rest.
    fn dispatch(&mut self, batch: &mut Batch, verdicts: &[u16]) -> Result<()> {
        let mixed = verdicts.iter().fold(0, |mixed, verdict| mixed | (verdict ^ verdicts[0])) != 0;
        if !mixed && let Some(queue) = self.queues.get_mut(usize::from(verdicts[0])) {
            return queue.send_unless(batch, self.timeout, || self.stop.load(Relaxed)).map(drop);
        }
        batch.deal_but_keep_dropped(verdicts, &mut self.shares)?;
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)?;
        for (queue, share) in self.queues.iter_mut().zip(&mut self.shares) {
            if !share.is_empty() {
                queue.send_unless(share, self.timeout, || self.stop.load(Relaxed))?;
            }
        }
        Ok(())
    }
}

impl Drop for Outbox<'_> {
    fn drop(&mut self) {
        if self.lost > 0 {
            log::warn!("{} new packets found the pool empty: open with more buffers=", self.lost);
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/scaling.md")]
struct Manual;
