//! Streamed replies, and the limits that keep one client from costing the others anything.

use super::{
    hub::Subscription,
    wire::{FIELD_BYTES, MAX_LIST_BYTES},
};
use crate::clock;
use renderprof_core::profile::Chunk;
use std::{ops::ControlFlow, pin::Pin, sync::Arc, time::Duration};
use tokio::{
    runtime::Handle,
    sync::{
        Semaphore,
        mpsc::{self, error::SendTimeoutError},
    },
};
use tokio_stream::{Stream, StreamExt, wrappers::ReceiverStream};
use tonic::Status;

const MAX_STREAMS: usize = 64;
const MAX_RUNNING_QUERIES: usize = 8;
const MAX_QUERY_CPU_TIME: Duration = Duration::from_mins(30);
/// A query holds files open, and its place among those that run.
const PATIENCE: Duration = Duration::from_secs(60);

pub type Messages<Message> = Pin<Box<dyn Stream<Item = Result<Message, Status>> + Send>>;

pub struct Streams {
    slots: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

impl Default for Streams {
    fn default() -> Self {
        let [slots, turns] = [MAX_STREAMS, MAX_RUNNING_QUERIES].map(Semaphore::new).map(Arc::new);
        Self { slots, turns }
    }
}

impl Streams {
    /// The stream has the task's messages, and then its error, if any.
    fn open<Message: Send + 'static, Task>(
        &self,
        task: impl FnOnce(mpsc::Sender<Message>) -> Task,
    ) -> Result<Messages<Message>, Status>
    where
        Task: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let slot = Arc::clone(&self.slots).try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!("{MAX_STREAMS} streams are open already"))
        })?;
        let (sender, receiver) = mpsc::channel(1);
        let task = tokio::spawn(task(sender));
        let end = tokio_stream::once((task, slot)).then(async |(task, _slot)| {
            task.await.unwrap_or_else(|cause| Err(Status::internal(cause.to_string())))
        });
        let error = end.filter_map(|outcome| outcome.err().map(Err));
        Ok(Box::pin(ReceiverStream::new(receiver).map(Ok).chain(error)))
    }

    /// Streams what `encode` makes of each chunk. It takes the count of missed samples when it
    /// has a message to put that in.
    pub fn watch<Message: Send + 'static>(
        &self,
        mut subscription: Subscription,
        encode: impl Fn(&Chunk, &mut u64) -> Vec<Message> + Send + 'static,
    ) -> Result<Messages<Message>, Status> {
        self.open(async move |sender| {
            let mut missed = 0;
            loop {
                let next = tokio::select! {
                    next = subscription.next() => next,
                    () = sender.closed() => None,
                };
                let Some((chunk, newly_missed)) = next else { return Ok(()) };
                missed += newly_missed;
                for message in encode(&chunk, &mut missed) {
                    sender.send(message).await.map_err(|_| gone())?;
                }
            }
        })
    }

    /// Runs the query on a thread of its own, when its turn comes.
    pub fn answer<Message: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Outlet<Message>) + Send + 'static,
    ) -> Result<Messages<Message>, Status> {
        let turns = Arc::clone(&self.turns);
        self.open(async move |sender| {
            let _turn = tokio::select! {
                turn = turns.acquire() => turn,
                () = sender.closed() => return Err(gone()),
            };
            blocking(move || {
                let deadline = clock::thread_cpu_time() + MAX_QUERY_CPU_TIME;
                let mut outlet = Outlet { sender, deadline, failure: None };
                query(&mut outlet);
                outlet.failure.map_or(Ok(()), Err)
            })
            .await
        })
    }
}

fn gone() -> Status {
    Status::cancelled("the client is gone")
}

/// For work that reads or writes files.
pub async fn blocking<Value: Send + 'static>(
    work: impl FnOnce() -> Result<Value, Status> + Send + 'static,
) -> Result<Value, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| Status::internal(cause.to_string()))?
}

/// Once a query has failed, its outlet sends nothing more and tells it to break off.
pub struct Outlet<Message> {
    sender: mpsc::Sender<Message>,
    /// In the thread's CPU time.
    deadline: Duration,
    failure: Option<Status>,
}

impl<Message> Outlet<Message> {
    pub fn fail(&mut self, failure: Status) -> ControlFlow<()> {
        self.failure.get_or_insert(failure);
        ControlFlow::Break(())
    }

    pub fn may_go_on(&mut self) -> ControlFlow<()> {
        if self.failure.is_some() || self.sender.is_closed() {
            return self.fail(gone());
        } else if clock::thread_cpu_time() > self.deadline {
            return self.fail(Status::resource_exhausted(
                "the query has taken 30 minutes of CPU time: ask for a shorter range",
            ));
        }
        ControlFlow::Continue(())
    }

    pub fn send(&mut self, message: Message) -> ControlFlow<()> {
        self.may_go_on()?;
        match Handle::current().block_on(self.sender.send_timeout(message, PATIENCE)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(SendTimeoutError::Closed(_)) => self.fail(gone()),
            Err(SendTimeoutError::Timeout(_)) => {
                self.fail(Status::deadline_exceeded("the client has read nothing for 60 s"))
            }
        }
    }
}

/// Gathers items into lists that each fit in a message.
pub struct Batches<Item> {
    pub items: Vec<Item>,
    bytes: usize,
}

impl<Item> Default for Batches<Item> {
    fn default() -> Self {
        Self { items: Vec::new(), bytes: 0 }
    }
}

impl<Item: prost::Message> Batches<Item> {
    /// Returns the earlier items if this one does not fit with them.
    pub fn push(&mut self, item: Item) -> Option<Vec<Item>> {
        let bytes = FIELD_BYTES + item.encoded_len();
        let full = (self.bytes + bytes > MAX_LIST_BYTES).then(|| std::mem::take(self).items);
        self.bytes += bytes;
        self.items.push(item);
        full
    }

    /// There is always at least one list, which may be empty.
    pub fn of(items: impl Iterator<Item = Item>) -> impl Iterator<Item = Vec<Item>> {
        let mut batches = Self::default();
        let mut items = items.map(Some).chain([None]);
        std::iter::from_fn(move || {
            items.find_map(|item| match item {
                Some(item) => batches.push(item),
                None => Some(std::mem::take(&mut batches.items)),
            })
        })
    }
}
