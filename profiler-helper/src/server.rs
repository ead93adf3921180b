//! Answers the daemon's requests, one at a time.

use crate::{
    Channel, MAX_KERNEL_ADDRESSES, PodCgroup, Policy, ProcessId, Refusal, Request,
    channel::malformed,
    policy::Gate,
    process::{MappedCode, Process},
    sampler::Sampler,
    v8_files::{self, Disposable},
};
use aya::EbpfLoader;
use serde::Serialize;
use serde_json::Value;
use std::{
    collections::HashMap,
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::Path,
};

/// Each holds two descriptors.
const MAX_TICKETS: usize = 8192;
/// More than a browser has libraries.
const MAX_KNOWN_CODE: usize = 256;
const NODE_LOGS: &str = "/var/log";

type Answer = Result<(Value, Option<File>), Refusal>;

struct Server<'a> {
    policy: Policy,
    proc_root: &'a Path,
    gate: Gate,
    loader: Option<EbpfLoader<'static>>,
    sampler: Option<Sampler>,
    tickets: HashMap<u64, Disposable>,
    next_ticket: u64,
    /// From the last maps that were read. Reading them takes long, and a browser's children map the
    /// same files at the same places.
    known_code: Vec<MappedCode>,
}

/// Returns once the daemon has ended. A request that is refused changes nothing.
pub fn serve(
    channel: &Channel,
    policy: Policy,
    proc_root: &Path,
    loader: Option<EbpfLoader<'static>>,
) {
    let (gate, sampler, tickets, next_ticket, known_code) = Default::default();
    let mut server =
        Server { policy, proc_root, gate, loader, sampler, tickets, next_ticket, known_code };
    loop {
        let sent = match channel.receive().and_then(|(request, _)| server.answer(request)) {
            Ok((value, file)) => channel.send(&Ok::<_, Refusal>(value), file.as_ref()),
            Err(Refusal::Disconnected) => return,
            Err(refusal) => channel.send(&Err::<(), _>(refusal), None),
        };
        if sent.is_err() {
            return;
        }
    }
}

fn answer(value: impl Serialize, file: Option<File>) -> Answer {
    Ok((serde_json::to_value(value).map_err(malformed)?, file))
}

impl Server<'_> {
    fn answer(&mut self, request: Request) -> Answer {
        match request {
            Request::LoadSampler { .. } if self.sampler.is_some() => {
                Err(Refusal::Sampler("it is loaded already".into()))
            }
            Request::LoadSampler { ring_bytes, reads_heap } => {
                let loader = self.loader.take().unwrap_or_default();
                let (sampler, ring) = Sampler::load(loader, ring_bytes, reads_heap)?;
                self.sampler = Some(sampler);
                answer((), Some(ring))
            }
            Request::OpenClock { cpu } => answer((), Some(self.sampler()?.open_clock(cpu)?)),
            Request::UpdateFilter(changes) => {
                let sampler = self.sampler()?;
                changes.into_iter().for_each(|change| sampler.change_filter(change));
                answer((), None)
            }
            Request::CountOverflows => answer(self.sampler()?.overflows()?, None),
            Request::NameKernelAddresses(addresses) if addresses.len() > MAX_KERNEL_ADDRESSES => {
                Err(Refusal::TooLarge)
            }
            Request::NameKernelAddresses(addresses) => {
                let sampler = self.sampler()?;
                let names = addresses.into_iter().map(|it| sampler.name_kernel_address(it));
                answer(names.collect::<Result<Vec<_>, _>>()?, None)
            }
            Request::IdentifyPidNamespace { pid } => {
                answer(fs::metadata(self.proc_root.join(format!("{pid}/ns/pid")))?.ino(), None)
            }
            Request::SetProcessLayout { process, layout } => {
                let process = Process::open(self.proc_root, process)?;
                self.admit_again(&process)?;
                self.sampler()?.set_process_layout(process.pid, Some(layout))?;
                // It may have called exec, or ended, in between.
                if let Err(refusal) = self.admit_again(&process) {
                    return self.sampler()?.set_process_layout(process.pid, None).and(Err(refusal));
                }
                answer((), None)
            }
            Request::InspectThread { process, tid } => {
                let process = Process::open(self.proc_root, process)?;
                self.admit_again(&process)?;
                let inspection = self.sampler()?.inspect(process.pid, tid)?;
                self.admit_again(&process).and_then(|()| answer(inspection, None))
            }
            Request::NamePod(process) => {
                let lines =
                    self.with_admitted(process, |process| Ok(fs::read(process.path("cgroup"))?))?;
                let cgroup = PodCgroup::of(&String::from_utf8_lossy(&lines));
                answer(cgroup.and_then(|cgroup| cgroup.names(NODE_LOGS.as_ref())), None)
            }
            Request::OpenMaps(process) => {
                let (name, maps) = self.with_admitted(process, |process| {
                    Ok((process.executable_name(), File::open(process.path("maps"))?))
                })?;
                answer(name, Some(maps))
            }
            Request::OpenMemory(process) => {
                let open = |process: &Process| Ok(File::open(process.path("mem"))?);
                answer((), Some(self.with_admitted(process, open)?))
            }
            Request::OpenMappedFile { process, address, device, inode } => {
                let is_wanted = |code: &&MappedCode| {
                    code.inode == inode && (code.device == device || code.range.contains(&address))
                };
                let mut known = std::mem::take(&mut self.known_code);
                let file = self.with_admitted(process, |process| {
                    let guess = known.iter().find(is_wanted);
                    if let Some(file) = guess.and_then(|code| process.open_if_in_place(code)) {
                        return Ok(file);
                    }
                    known = process.mapped_files()?.collect();
                    let code = known.iter().find(is_wanted);
                    code.and_then(|code| process.open_mapped(code)).ok_or(Refusal::NotMapped)
                });
                self.known_code = known.into_iter().take(MAX_KNOWN_CODE).collect();
                answer((), Some(file?))
            }
            Request::OpenV8File { process, kind, started, start_is_exact } => {
                let frees = self.policy.frees_v8_files;
                let found = self.with_admitted(process, |process| {
                    Ok(v8_files::find(process, kind, started, start_is_exact)?.map(
                        |(found, file)| {
                            let freed = file.as_ref().filter(|_| frees);
                            (freed.map(|file| Disposable::of(process, &found, file)), found, file)
                        },
                    ))
                })?;
                let Some((disposable, mut found, file)) = found else { return answer((), None) };
                found.ticket = disposable.map(|disposable| self.issue_ticket(disposable?));
                answer(found, file)
            }
            Request::FreeV8File { ticket, until } => {
                self.tickets.get_mut(&ticket).ok_or(Refusal::UnknownTicket)?.free_until(until)?;
                answer((), None)
            }
            Request::ReleaseV8File { ticket, delete_unless_written_after: time } => {
                let file = self.tickets.remove(&ticket).ok_or(Refusal::UnknownTicket)?;
                time.map(|time| file.delete_unless_written_after(time)).transpose()?;
                answer((), None)
            }
        }
    }

    fn sampler(&mut self) -> Result<&mut Sampler, Refusal> {
        self.sampler.as_mut().ok_or_else(|| Refusal::Sampler("it is not loaded".into()))
    }

    /// The process must be admitted both before and after, since it may call exec in between.
    fn with_admitted<Opened>(
        &mut self,
        id: ProcessId,
        open: impl FnOnce(&Process) -> Result<Opened, Refusal>,
    ) -> Result<Opened, Refusal> {
        let process = Process::open(self.proc_root, id)?;
        self.gate.admit(&process, &self.policy.admits, self.proc_root)?;
        let opened = open(&process)?;
        self.gate.admit(&process, &self.policy.admits, self.proc_root).map(|()| opened)
    }

    fn admit_again(&mut self, process: &Process) -> Result<(), Refusal> {
        self.gate.admit_again(process, &self.policy.admits, self.proc_root)
    }

    fn issue_ticket(&mut self, file: Disposable) -> Result<u64, Refusal> {
        if self.tickets.len() >= MAX_TICKETS {
            return Err(Refusal::TooLarge);
        }
        self.next_ticket += 1;
        self.tickets.insert(self.next_ticket, file);
        Ok(self.next_ticket)
    }
}
