//! Calls to whichever etcd member answers.
//!
//! All calls and the watch go to one member until it fails, or is silent while another is not.
//! A call that finds none waits for one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_ok};
use pintle_net::grpc::{self, Channel, Code};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};

use super::messages::{Call, Range, RangeReply};
use crate::Error;

/// The longest that a call waits. A request's own deadline usually comes first.
const PATIENCE: Duration = Duration::from_mins(1);
/// A call that has taken this long makes the other members worth asking.
const SUSPICION: Duration = Duration::from_millis(500);
/// The member in use is asked this much earlier, so that a cluster that is slow all over keeps it.
const HEAD_START: Duration = Duration::from_millis(300);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Members {
    channels: Vec<Channel>,
    /// It only rises. Modulo the number of members, it is the one in use.
    turn: watch::Sender<usize>,
    looking_around: Mutex<()>,
    /// A read that a member can answer only with a leader.
    pub probe: Range,
    is_closed: AtomicBool,
}

/// The time that a call has, and the pauses between its attempts.
pub(super) struct Patience {
    pub deadline: Instant,
    pause: Duration,
}

impl Patience {
    pub fn of(time: Duration) -> Self {
        Self {
            deadline: Instant::now() + time,
            pause: FIRST_PAUSE,
        }
    }

    /// Pauses before another attempt, or fails with `error` if there is no time for one.
    pub async fn pause(&mut self, error: Error) -> Result<(), Error> {
        if Instant::now() + self.pause > self.deadline {
            return Err(error);
        }
        sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(())
    }
}

impl Default for Patience {
    fn default() -> Self {
        Self::of(PATIENCE)
    }
}

/// A request that etcd may or may not have acted on.
pub(super) struct Doubt<'a, T> {
    pub error: Error,
    /// The call, if its member has neither answered nor gone.
    pub pending: Option<BoxFuture<'a, Result<T, grpc::Error>>>,
}

/// What a failed call means.
pub(super) enum Failure {
    /// Any member would say the same.
    Final(Error),
    /// Nothing was done, and another member or a later try may do it.
    Refused(Error),
    Unknown(Error),
}

impl From<grpc::Error> for Failure {
    /// etcd's own words are passed on, since clients such as Helm decide by them whether to retry.
    fn from(error: grpc::Error) -> Self {
        let grpc::Error {
            code,
            message,
            was_sent,
            ..
        } = error;
        let says = |words: &str| message.contains(words);
        if !was_sent {
            Self::Refused(Error::Unavailable(format!(
                "etcd cannot be reached: {message}"
            )))
        } else if says("no leader") || says("too many requests") || says("for learner") {
            Self::Refused(Error::Unavailable(message))
        } else if says("database space exceeded") {
            Self::Final(Error::Full(message))
        } else if says("request is too large") || code == Code::RESOURCE_EXHAUSTED {
            Self::Final(Error::TooLarge("etcdserver: request is too large".into()))
        } else if says("has been compacted") || says("future revision") {
            Self::Final(Error::Expired {
                requested: 0,
                oldest: 0,
            })
        } else if code == Code::UNAVAILABLE
            || code == Code::DEADLINE_EXCEEDED
            || says("proposal dropped")
            || says("context canceled")
        {
            Self::Unknown(Error::Unavailable(message))
        } else {
            Self::Final(Error::Failed(message))
        }
    }
}

impl Members {
    /// `channels` must not be empty, and `key` must be one that this client may read.
    pub fn new(channels: Vec<Channel>, key: &str) -> Self {
        Self {
            channels,
            turn: watch::Sender::new(0),
            looking_around: Mutex::new(()),
            probe: Range::of(key.as_bytes(), 0),
            is_closed: AtomicBool::new(false),
        }
    }

    pub fn addresses(&self) -> String {
        let addresses = self
            .channels
            .iter()
            .map(|channel| channel.endpoint().to_string());
        addresses.collect::<Vec<_>>().join(", ")
    }

    /// The member in use, and the turn by which to say so if it fails.
    pub fn current(&self) -> (&Channel, usize) {
        let turn = *self.turn.borrow();
        (&self.channels[turn % self.channels.len()], turn)
    }

    /// Moves on by `steps` members. Of many calls that fail together, one does and the others follow.
    pub fn pass(&self, turn: usize, steps: usize) {
        self.turn.send_if_modified(|current| {
            let moves = *current == turn && !steps.is_multiple_of(self.channels.len());
            *current += if moves { steps } else { 0 };
            moves
        });
    }

    /// Ends when another member has been taken.
    pub async fn moved_from(&self, turn: usize) {
        let _ = self
            .turn
            .subscribe()
            .wait_for(|current| *current != turn)
            .await;
    }

    /// [`Members::moved_from`], for one who is waiting for an answer and so has reason to look around.
    pub async fn suspect(&self, turn: usize, deadline: Instant) {
        loop {
            sleep(SUSPICION).await;
            if self.channels.len() > 1
                && self.current().1 == turn
                && let Ok(_alone) = self.looking_around.try_lock()
            {
                self.look_around(turn).await;
            }
            if self.current().1 != turn || Instant::now() > deadline || self.is_closed() {
                return;
            }
        }
    }

    async fn look_around(&self, turn: usize) {
        let count = self.channels.len();
        let probes = (0..count).map(|steps| {
            Box::pin(async move {
                if steps > 0 {
                    sleep(HEAD_START).await;
                }
                let reply = self.channels[(turn + steps) % count].unary::<RangeReply>(
                    Range::PATH,
                    &self.probe,
                    &[],
                );
                reply.await.map(|_| steps)
            })
        });
        if let Ok(Ok((steps, _))) = timeout(PROBE_TIMEOUT, select_ok(probes)).await {
            self.pass(turn, steps);
        }
    }

    /// Sends a request until a member has taken it.
    pub async fn send<'a, C: Call>(
        &'a self,
        request: &'a C,
        patience: &mut Patience,
    ) -> Result<Result<C::Reply, Doubt<'a, C::Reply>>, Error> {
        let call = |(channel, _): (&Channel, usize)| {
            let limited = channel.clone().with_reply_limit(request.max_reply_bytes());
            async move { limited.unary(C::PATH, request, &[]).await }.boxed()
        };
        self.send_by(call, patience).await
    }

    /// [`Members::send`], where `call` makes the call to the [current](Members::current) member.
    pub async fn send_by<'a, T>(
        &'a self,
        call: impl Fn((&'a Channel, usize)) -> BoxFuture<'a, Result<T, grpc::Error>>,
        patience: &mut Patience,
    ) -> Result<Result<T, Doubt<'a, T>>, Error> {
        loop {
            if self.is_closed() {
                return Err(Error::Closed);
            }
            let (channel, turn) = self.current();
            let mut call = call((channel, turn));
            let failure = tokio::select! {
                biased;
                reply = &mut call => match reply {
                    Ok(reply) => return Ok(Ok(reply)),
                    Err(error) => Failure::from(error),
                },
                () = self.suspect(turn, patience.deadline) => {
                    let error = Error::Unavailable(format!("etcd at {} does not answer", channel.endpoint()));
                    return Ok(Err(Doubt { error, pending: Some(call) }));
                }
            };
            match failure {
                Failure::Final(error) => return Err(error),
                Failure::Refused(error) => {
                    self.pass(turn, 1);
                    patience.pause(error).await?;
                }
                Failure::Unknown(error) => {
                    self.pass(turn, 1);
                    return Ok(Err(Doubt {
                        error,
                        pending: None,
                    }));
                }
            }
        }
    }

    /// Makes a call that does no harm if it is made twice.
    pub async fn call<C: Call>(&self, request: &C) -> Result<C::Reply, Error> {
        self.call_with(request, Patience::default()).await
    }

    pub async fn call_with<C: Call>(
        &self,
        request: &C,
        mut patience: Patience,
    ) -> Result<C::Reply, Error> {
        loop {
            let error = match self.send(request, &mut patience).await? {
                Ok(reply) => return Ok(reply),
                Err(doubt) => doubt.error,
            };
            patience.pause(error).await?;
        }
    }

    /// Ends the calls that are waiting for a member.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }
}
