//! Tells the samples that can wait for the end of their second. Each round of reading a heap has a
//! fixed cost, which a crowded host would otherwise pay for every renderer whenever any one starts.

use crate::event::{Identity, Occasion, RawSample, SampledFunction};

/// With more samples than this, a round is worth its cost.
const MAX_SAMPLES: usize = 16;

#[derive(Default)]
pub struct Routine {
    /// The highest id among the main thread's scripts that have been in a round.
    newest_script: u32,
}

/// Each thread numbers its own scripts, and only the main thread's are followed.
fn script_of(function: &SampledFunction, sample: &RawSample) -> Option<u32> {
    let Identity::Known(function) = function.identity else { return None };
    (sample.header.tid == sample.header.pid).then_some(function.id.script)
}

impl Routine {
    pub fn note(&mut self, sample: &RawSample) {
        let scripts = sample.functions.iter().filter_map(|function| script_of(function, sample));
        self.newest_script = scripts.fold(self.newest_script, u32::max);
    }

    /// Whether they are a few ticks, with no new script.
    pub fn covers<'a>(&self, mut samples: impl ExactSizeIterator<Item = &'a RawSample>) -> bool {
        let is_routine = |sample: &RawSample| {
            let is_old = |it| script_of(it, sample).is_some_and(|id| id <= self.newest_script);
            sample.occasion == Occasion::Tick && sample.functions.iter().all(is_old)
        };
        samples.len() <= MAX_SAMPLES && samples.all(is_routine)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{FunctionId, FunctionRef, SampleHeader};
    use zerocopy::FromZeros;

    const MAIN: u32 = 10;
    const WORKER: u32 = 11;

    fn tick(tid: u32, scripts: &[u32]) -> RawSample {
        let function = |&script| {
            let function = FunctionRef { id: FunctionId { script, literal: 0 }, shared: 0 };
            SampledFunction { depth: 0, identity: Identity::Known(function), has_bytecode: false }
        };
        let header = SampleHeader { pid: MAIN, tid, ..SampleHeader::new_zeroed() };
        RawSample {
            functions: scripts.iter().map(function).collect(),
            ..RawSample::new(header, Vec::new())
        }
    }

    #[test]
    fn only_a_few_ticks_with_no_new_script_can_wait() {
        let mut routine = Routine::default();
        [tick(MAIN, &[7, 3]), tick(WORKER, &[20])].iter().for_each(|sample| routine.note(sample));
        let mut unidentified = tick(MAIN, &[3]);
        unidentified.functions[0].identity = Identity::Words([0; 4]);
        for (samples, can_wait) in [
            (vec![tick(MAIN, &[7, 5]), tick(WORKER, &[])], true),
            (vec![tick(MAIN, &[7]); 16], true),
            (vec![tick(MAIN, &[7]); 17], false),
            (vec![tick(MAIN, &[7]), tick(MAIN, &[3, 8])], false),
            (vec![tick(WORKER, &[3])], false),
            (vec![unidentified], false),
            (vec![RawSample { occasion: Occasion::Signal(5), ..tick(MAIN, &[7]) }], false),
        ] {
            assert_eq!(routine.covers(samples.iter()), can_wait, "{samples:?}");
        }
    }
}
