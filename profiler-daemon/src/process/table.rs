//! Follows processes through fork, exec and exit, and decides which of them are profiled.

use super::{
    Backing, CommandLine, Executables, Fate, Life, Mapping, Mappings, Policy, ProcDir, Scope,
    SharedHost,
    family::{Family, Labelled, Member, START_TIME_SLACK},
    labels::Backfill,
    life::Beginning,
    placement::{Placement, Placements},
};
use crate::{
    clock::{MonotonicNs, WallOffset},
    process::Change,
    raw_sample::RawSample,
};
use renderprof_core::{profile::UnixNs, store::ledger::LateLabel};
use renderprof_ebpf::{MIN_CHROME_CODE_BYTES, Notice};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, rc::Rc, sync::Arc};

/// So many profiled processes that are gone can still get a label from an ancestor.
const MAX_DEPARTED: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(Default))]
pub struct LifeId(u64);

/// Holds only processes in scope. Under [`Scope::Host`], one that is not Chrome enters when it
/// calls exec or is first sampled.
pub struct ProcessTable {
    policy: Policy,
    host: SharedHost,
    pub family: Family,
    placements: Placements,
    /// Each with its identity.
    departed: VecDeque<((u32, i64), Rc<Member>)>,
    lives: FxHashMap<LifeId, Life>,
    by_pid: FxHashMap<u32, LifeId>,
    next_id: u64,
    unsettled: Vec<LifeId>,
    newly_profiled: Vec<LifeId>,
}

impl ProcessTable {
    pub fn new(policy: Policy, host: SharedHost) -> Self {
        let (placements, departed, lives, by_pid, unsettled, newly_profiled) = Default::default();
        Self {
            policy,
            family: Family::new(Arc::clone(&host)),
            host,
            placements,
            departed,
            lives,
            by_pid,
            next_id: 0,
            unsettled,
            newly_profiled,
        }
    }

    pub fn get(&self, id: LifeId) -> Option<&Life> {
        self.lives.get(&id)
    }

    pub fn lives(&self) -> impl Iterator<Item = &Life> {
        self.lives.values()
    }

    pub fn fate_mut(&mut self, id: LifeId) -> Option<&mut Fate> {
        Some(&mut self.lives.get_mut(&id)?.fate)
    }

    /// The life that a sample belongs to, if it is profiled.
    pub fn sampled(
        &mut self,
        sample: &RawSample,
        executables: &mut dyn Executables,
    ) -> Option<LifeId> {
        let (pid, now) = (sample.header.pid, MonotonicNs(sample.header.time_ns));
        if self.policy.scope == Scope::Host && !self.by_pid.contains_key(&pid) {
            self.adopt(pid, now, executables);
        }
        let id = *self.by_pid.get(&pid)?;
        let life = self.lives.get_mut(&id).filter(|life| life.description.is_some())?;
        if life.ended.is_none() && life.type_is_in_doubt(sample) {
            life.describe(now, &self.policy, &mut self.placements);
        }
        life.description.as_ref().map(|_| id)
    }

    pub fn take_newly_profiled(&mut self) -> Vec<LifeId> {
        std::mem::take(&mut self.newly_profiled)
    }

    /// Returns the life that the change was made to.
    pub fn apply(
        &mut self,
        pid: u32,
        change: Change,
        time: MonotonicNs,
        wall_offset: WallOffset,
        executables: &mut dyn Executables,
    ) -> Option<LifeId> {
        let started = wall_offset.wall(time);
        match change {
            Change::Forked { parent } => {
                self.retire(pid, time);
                self.family.forked(pid, parent, started);
                let parent = self.current(parent)?;
                let inherited =
                    (Rc::clone(&parent.mappings), parent.is_chrome, parent.name.clone());
                let labels = (parent.browser_version.clone(), parent.placement.clone());
                let was_refused = parent.was_refused;
                let (id, life) = self.begin(pid, Beginning::Fork, started, time);
                (life.browser_version, life.placement) = labels;
                (life.mappings, life.is_chrome, life.name) = inherited;
                life.was_refused = was_refused;
                self.profile_if_wanted(id, time);
            }
            Change::Executed => {
                self.current(pid).into_iter().for_each(|life| life.fate.was_replaced = true);
                // It may be gone before it can be looked at.
                let placement = self.current(pid).map(|life| life.placement.clone());
                if self.retire(pid, time) || self.policy.scope == Scope::Host {
                    let (id, life) = self.begin(pid, Beginning::Exec, started, time);
                    life.placement = placement.unwrap_or_default();
                    self.profile_if_wanted(id, time);
                }
            }
            Change::Mapped(mapping) => {
                self.add_mapping(*self.by_pid.get(&pid)?, *mapping, time, executables)
            }
            Change::Noticed(notice) if notice.kind == Notice::MOVED => {
                self.current(pid)?.last_move = time
            }
            Change::Noticed(notice) => {
                let is_from_chrome = self.current(notice.sender_pid).is_some_and(|it| it.is_chrome);
                let life = self.current(pid)?;
                life.fate.note(&notice, is_from_chrome);
                life.ended = life.fate.end_time().or(life.ended);
            }
            Change::Labelled(_) => {}
            // It keeps the pid a while: tearing down its memory is sampled too.
            Change::Exited => {
                self.family.exited(pid);
                self.current(pid)?.ended = Some(time);
            }
        }
        self.by_pid.get(&pid).copied()
    }

    /// What is owed to the samples from before `sealed_until`.
    pub fn late_labels(
        &self,
        Labelled { member: source, backfills }: &Labelled,
        sealed_until: UnixNs,
        wall_time: impl Fn(MonotonicNs) -> UnixNs,
    ) -> Vec<LateLabel> {
        let lives = self.lives.values();
        let lives =
            lives.filter_map(|life| Some((life.description.as_ref()?.identity(), &life.member)));
        let departed = source.has_children.get().then_some(&self.departed).into_iter().flatten();
        let sealed = (departed.map(|(identity, member)| (*identity, member)).chain(lives))
            .filter(|((_, started_ns), _)| *started_ns < sealed_until.0);
        let mut late = Vec::new();
        for (identity, member) in sealed.take_while(|_| !backfills.is_empty()) {
            for Backfill { span, key, value } in backfills {
                let start = if span.start.0 == 0 { UnixNs(0) } else { wall_time(span.start) };
                if start < sealed_until && member.takes_label_from(source, key) {
                    let (key, value) = (key.clone(), value.clone());
                    late.push(LateLabel { identity, span: start..sealed_until, key, value });
                }
            }
        }
        late
    }

    /// Learns from `/proc` what events have not told: at the start, and after some were lost.
    pub fn scan(&mut self, now: MonotonicNs, executables: &mut dyn Executables) {
        self.family.verify();
        for pid in self.by_pid.keys().copied().collect::<Vec<_>>() {
            self.verify(pid, now, executables);
        }
        let mut unknown = self.host.pids();
        unknown.retain(|pid| !self.by_pid.contains_key(pid));
        let host = Arc::clone(&self.host);
        let dir = |pid| ProcDir::new(&host, pid);
        let root = match self.policy.scope {
            Scope::Host => {
                // The others are looked at if they are ever sampled.
                let is_child =
                    |dir: ProcDir| dir.command_line().is_some_and(|line| line.child_type.is_some());
                unknown.retain(|pid| {
                    dir(*pid).code_bytes() >= MIN_CHROME_CODE_BYTES || is_child(dir(*pid))
                });
                return unknown.into_iter().for_each(|pid| self.adopt(pid, now, executables));
            }
            Scope::Tree { root } | Scope::Descendants { parent: root, .. } => root,
        };
        let mut children: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
        for pid in unknown {
            if let Some(stat) = dir(pid).stat() {
                children.entry(stat.ppid as u32).or_default().push(pid);
            }
        }
        if self.next_id == 0 {
            self.adopt(root, now, executables);
        }
        let mut parents: Vec<u32> = self.by_pid.keys().copied().collect();
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).unwrap_or_default() {
                if !self.by_pid.contains_key(&child) {
                    self.adopt(child, now, executables);
                    parents.push(child);
                }
            }
        }
    }

    /// Those that run in scope now. This table takes no note of them.
    pub fn preview(&self, executables: &mut dyn Executables) -> Vec<Life> {
        let mut table = Self::new(self.policy.clone(), Arc::clone(&self.host));
        table.scan(self.host.clock().now(), executables);
        table.lives.into_values().collect()
    }

    /// Looks again at the processes whose type or pod is not yet known.
    pub fn settle(&mut self, now: MonotonicNs) {
        self.unsettled.retain(|id| {
            self.lives.get_mut(id).is_some_and(|life| {
                let was_left_out = life.description.is_none();
                life.describe(now, &self.policy, &mut self.placements);
                self.newly_profiled
                    .extend((was_left_out && life.description.is_some()).then_some(*id));
                life.may_be_described_better()
            })
        });
    }

    /// Forgets the lives that ended before `time`.
    pub fn reap(&mut self, time: MonotonicNs) {
        self.lives.retain(|id, life| {
            if life.ended.is_none_or(|ended| ended >= time) {
                return true;
            }
            let holds_pid = self.by_pid.get(&life.pid) == Some(id);
            // Its other threads may outlive the main one.
            let lingers = holds_pid
                && life.description.is_some()
                && life.dir.stat().is_some_and(|stat| stat.state == 'Z');
            if holds_pid && !lingers {
                self.by_pid.remove(&life.pid);
            }
            if let Some(process) = life.description.as_ref().filter(|_| !lingers) {
                self.departed.push_back((process.identity(), Rc::clone(&life.member)));
            }
            lingers
        });
        self.departed.drain(..self.departed.len().saturating_sub(MAX_DEPARTED));
    }

    fn current(&mut self, pid: u32) -> Option<&mut Life> {
        self.lives.get_mut(self.by_pid.get(&pid)?)
    }

    /// Ends the life that has this pid, and says whether there was one.
    fn retire(&mut self, pid: u32, time: MonotonicNs) -> bool {
        if let Some(life) = self.current(pid) {
            life.ended = Some(time);
        }
        self.by_pid.remove(&pid).is_some()
    }

    fn begin(
        &mut self,
        pid: u32,
        beginning: Beginning,
        started: UnixNs,
        now: MonotonicNs,
    ) -> (LifeId, &mut Life) {
        let id = LifeId(self.next_id);
        self.next_id += 1;
        self.by_pid.insert(pid, id);
        let life = Life {
            pid,
            dir: ProcDir::as_of(&self.host, pid, now),
            started,
            first_seen: now,
            ended: None,
            fate: Fate::default(),
            mappings: Rc::default(),
            is_chrome: false,
            was_refused: false,
            command_line: CommandLine::default(),
            member: self.family.member(pid).unwrap_or_default(),
            description: None,
            beginning,
            name: String::new(),
            browser_version: None,
            placement: Placement::default(),
            settled: false,
            awaits_only_names: false,
            type_by_threads: None,
            described: now,
            lacks_command_line: false,
            last_move: MonotonicNs(0),
        };
        (id, self.lives.entry(id).or_insert(life))
    }

    fn adopt(&mut self, pid: u32, now: MonotonicNs, executables: &mut dyn Executables) {
        let dir = ProcDir::as_of(&self.host, pid, now);
        let Some(stat) = dir.stat() else { return };
        let (id, life) = self.begin(pid, Beginning::Adoption, dir.start_time(&stat), now);
        let read = dir.mappings();
        life.was_refused = read.is_err();
        let (mappings, executable) = read.unwrap_or_default();
        (life.mappings, life.name) = (Rc::new(mappings), executable.unwrap_or(stat.comm));
        life.is_chrome = executables.examine_all(&dir, &life.mappings);
        life.browser_version =
            life.mappings.iter().find_map(|mapping| executables.browser_version(&dir, mapping));
        if let Some(member) = life.is_chrome.then(|| Rc::clone(&life.member)) {
            self.family.read_switches_above(&member);
        }
        self.profile_if_wanted(id, now);
    }

    /// Checks that the pid is still the process we know, and rereads its mappings.
    fn verify(&mut self, pid: u32, now: MonotonicNs, executables: &mut dyn Executables) {
        let Some(life) = self.current(pid).filter(|life| life.ended.is_none()) else { return };
        let Some(stat) = life.dir.stat() else { return life.ended = Some(now) };
        let (mappings, _) = life.dir.mappings().unwrap_or_default();
        let same_process = life.dir.start_time(&stat) <= life.started.plus(START_TIME_SLACK);
        let is_chrome = executables.examine_all(&life.dir, &mappings);
        // Exec would have put the vDSO at a new address.
        let vdso = |mappings: &Mappings| {
            mappings.iter().find(|mapping| mapping.backing == Backing::Vdso).cloned()
        };
        if same_process && is_chrome == life.is_chrome && vdso(&mappings) == vdso(&life.mappings) {
            life.mappings = Rc::new(mappings);
        } else if self.retire(pid, now) && same_process {
            self.adopt(pid, now, executables);
        }
    }

    pub fn add_mapping(
        &mut self,
        id: LifeId,
        mapping: Mapping,
        time: MonotonicNs,
        executables: &mut dyn Executables,
    ) {
        let Some(life) = self.lives.get_mut(&id) else { return };
        let was = (life.name.is_empty(), life.is_chrome);
        // Exec maps the executable before any other file.
        if life.name.is_empty() {
            life.name = mapping.file_name();
        }
        if executables.examine(&life.dir, &mapping) {
            life.is_chrome = true;
            life.browser_version = executables.browser_version(&life.dir, &mapping);
            // It has loaded Chrome as a library, so the helper admits it from now on.
            if life.was_refused
                && let Ok((mappings, Some(name))) = life.dir.mappings()
            {
                (life.mappings, life.name, life.was_refused) = (Rc::new(mappings), name, false);
            }
        }
        Rc::make_mut(&mut life.mappings).insert(mapping);
        if was != (life.name.is_empty(), life.is_chrome) {
            self.profile_if_wanted(id, time);
        }
    }

    fn profile_if_wanted(&mut self, id: LifeId, now: MonotonicNs) {
        let Some(life) = self.lives.get_mut(&id) else { return };
        let executable = Some(&*life.name).filter(|_| !life.was_refused);
        if self.policy.covers(life.pid, executable, life.is_chrome) {
            let is_new = life.description.is_none();
            life.describe(now, &self.policy, &mut self.placements);
            if is_new && life.description.is_some() {
                self.newly_profiled.push(id);
            }
            if life.may_be_described_better() {
                self.unsettled.push(id);
            }
        }
    }
}
