//! Streamed replies, and the limits that keep one client from costing the others anything.

use super::{
    connection::Peer,
    hub::Subscription,
    query_budget::{Lane, QueryBudget, Share},
};
use crate::clock;
use renderprof_core::profile::Chunk;
use renderprof_proto::wire::{FIELD_BYTES, MAX_LIST_BYTES};
use std::{
    ops::ControlFlow,
    pin::Pin,
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, timeout},
};
use tokio_stream::{Stream, StreamExt, wrappers::ReceiverStream};
use tonic::Status;

const MAX_WATCHERS: usize = 64;
const MAX_QUERY_CPU_TIME: Duration = Duration::from_mins(30);
/// A client that reads nothing for so long is evicted, and sooner if others need its place.
const PATIENCE: Duration = Duration::from_secs(60);
const WATCHERS_PATIENCE_IN_A_CROWD: Duration = Duration::from_secs(5);
const BETWEEN_LOOKS_AT_THE_CROWD: Duration = Duration::from_millis(250);
/// An evicted client's last messages are held until it reads them. Past so many of those, only
/// closing its connection frees them.
const MAX_EVICTED_STREAMS: usize = 16;

pub type Messages<Message> = Pin<Box<dyn Stream<Item = Result<Message, Status>> + Send>>;

pub struct Streams {
    budget: Arc<QueryBudget>,
    watchers: Arc<Semaphore>,
    evicted: Arc<Semaphore>,
}

/// The sending end of one stream.
struct Client<Message> {
    sender: mpsc::Sender<Message>,
    peer: Option<Peer>,
    evicted: Arc<Semaphore>,
    /// The stream holds it too, and so keeps the place until it is read to its end.
    place_among_evicted: Arc<OnceLock<OwnedSemaphorePermit>>,
}

impl<Message> Client<Message> {
    /// `patience` is asked again and again while the client reads nothing.
    async fn send(&self, message: Message, patience: impl Fn() -> Duration) -> Result<(), Status> {
        let started = Instant::now();
        while started.elapsed() < patience() {
            if let Ok(room) = timeout(BETWEEN_LOOKS_AT_THE_CROWD, self.sender.reserve()).await {
                return room.map(|room| room.send(message)).map_err(|_| gone());
            }
        }
        match Arc::clone(&self.evicted).try_acquire_owned() {
            Ok(place) => _ = self.place_among_evicted.set(place),
            Err(_) => self.peer.iter().for_each(Peer::disconnect),
        }
        let seconds = started.elapsed().as_secs();
        Err(Status::deadline_exceeded(format!("the client has read nothing for {seconds} s")))
    }
}

impl Streams {
    pub fn new(budget: Arc<QueryBudget>) -> Self {
        let [watchers, evicted] =
            [MAX_WATCHERS, MAX_EVICTED_STREAMS].map(Semaphore::new).map(Arc::new);
        Self { budget, watchers, evicted }
    }

    /// The stream has the task's messages, and then its error, if any. It holds `place` for as long,
    /// unless its client is evicted.
    fn open<Message: Send + 'static, Task>(
        &self,
        (peer, place): (Option<Peer>, OwnedSemaphorePermit),
        task: impl FnOnce(Client<Message>) -> Task,
    ) -> Messages<Message>
    where
        Task: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let ((sender, receiver), place_among_evicted) = (mpsc::channel(1), Arc::default());
        let (evicted, kept) = (Arc::clone(&self.evicted), Arc::clone(&place_among_evicted));
        let task = task(Client { sender, peer, evicted, place_among_evicted });
        let task = tokio::spawn(async move { task.await.map(|()| place) });
        let end = tokio_stream::once((task, kept)).then(async |(task, _kept)| {
            task.await.unwrap_or_else(|cause| Err(Status::internal(cause.to_string())))
        });
        let error = end.filter_map(|outcome| outcome.err().map(Err));
        Box::pin(ReceiverStream::new(receiver).map(Ok).chain(error))
    }

    /// Streams what `encode` makes of each chunk. It takes the count of missed samples when it
    /// has a message to put that in, or else leaves it for the next chunk.
    pub fn watch<Message: Send + 'static, Encoded: Iterator<Item = Message> + Send + 'static>(
        &self,
        (peer, mut subscription): (Option<Peer>, Subscription),
        encode: impl Fn(Arc<Chunk>, &mut u64) -> Encoded + Send + 'static,
    ) -> Result<Messages<Message>, Status> {
        let place = Arc::clone(&self.watchers).try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!("{MAX_WATCHERS} live streams are open already"))
        })?;
        let watchers = Arc::clone(&self.watchers);
        let patience = move || match watchers.available_permits() {
            0 => WATCHERS_PATIENCE_IN_A_CROWD,
            _ => PATIENCE,
        };
        Ok(self.open((peer, place), async move |client| {
            let mut missed = 0;
            loop {
                let next = tokio::select! {
                    next = subscription.next() => next,
                    () = client.sender.closed() => None,
                };
                let Some((chunk, newly_missed)) = next else { return Ok(()) };
                missed += newly_missed;
                for message in encode(chunk, &mut missed) {
                    client.send(message, &patience).await?;
                }
            }
        }))
    }

    /// Runs the query on a thread of its own, when its turn comes.
    pub fn answer<Message: Send + 'static>(
        &self,
        (peer, lane): (Option<Peer>, Lane),
        query: impl FnOnce(&mut Outlet<Message>) + Send + 'static,
    ) -> Result<Messages<Message>, Status> {
        let (place, budget) = (self.budget.queue(lane).join()?, Arc::clone(&self.budget));
        Ok(self.open((peer, place), async move |client| {
            let _turn = budget.queue(lane).turn(client.sender.closed()).await.ok_or_else(gone)?;
            let (memory, budget) = (budget.share(lane), Arc::clone(&budget));
            blocking(move || {
                let deadline = clock::thread_cpu_time() + MAX_QUERY_CPU_TIME;
                let mut outlet = Outlet { client, budget, lane, memory, deadline, failure: None };
                query(&mut outlet);
                outlet.failure.map_or(Ok(()), Err)
            })
            .await
        }))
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
    client: Client<Message>,
    budget: Arc<QueryBudget>,
    lane: Lane,
    pub memory: Share,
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
        if self.failure.is_some() || self.client.sender.is_closed() {
            return self.fail(gone());
        } else if clock::thread_cpu_time() > self.deadline {
            return self.fail(Status::resource_exhausted(
                "the query has taken 30 minutes of CPU time: ask for a shorter range",
            ));
        }
        ControlFlow::Continue(())
    }

    /// Like [`Self::may_go_on`], for a query that holds this much memory by now.
    pub fn may_hold(&mut self, bytes: usize) -> ControlFlow<()> {
        match self.memory.resize(bytes) {
            Ok(()) => self.may_go_on(),
            Err(refusal) => self.fail(refusal),
        }
    }

    pub fn send(&mut self, message: Message) -> ControlFlow<()> {
        self.may_go_on()?;
        let patience = || match self.budget.queue(self.lane).is_crowded() {
            true => self.lane.patience_in_a_crowd(),
            false => PATIENCE,
        };
        match Handle::current().block_on(self.client.send(message, patience)) {
            Ok(()) => ControlFlow::Continue(()),
            Err(failure) => self.fail(failure),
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
